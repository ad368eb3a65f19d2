// wire_bench plain|tls BYTES SECONDS: two processes on loopback, each with an EventLoop. One pushes
// payloads of BYTES to the other for SECONDS, and then pulls them for as long, each after the last
// has arrived. It prints the bytes a second of both as JSON.

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>

#include "core/base/error.h"
#include "core/net/event_loop.h"

namespace holdfast {
namespace {

using Seconds = std::chrono::duration<double>;

/// A payload that takes longer than this will never come.
constexpr Duration kPatience = std::chrono::seconds(30);

Payload make_payload(std::size_t floats) {
  auto buffer = std::make_shared<Buffer>(floats, Memory::heap);
  std::iota(buffer->values().begin(), buffer->values().end(), 0.0F);
  return Payload::whole(std::move(buffer));
}

/// What both ends have: a loop, a payload to send, and a deadline for the next frame.
class End : public Node {
 public:
  End(const NetOptions& options, std::size_t floats)
      : loop_(options), payload_(make_payload(floats)) {}

  void on_frame(LinkId link, std::span<const std::byte> /*message*/, Payload payload) final {
    // Only the first is compared, which is not timed.
    if (!payload.empty() && !std::exchange(has_compared_, true) &&
        !std::ranges::equal(payload.values(), payload_.values())) {
      throw Error("a payload arrived damaged");
    }
    heard_ = loop_.now();
    answer(link, !payload.empty());
  }

  void on_tick() final {
    if (loop_.now() - heard_ > kPatience) throw Error("the other process fell silent");
  }

 protected:
  virtual void answer(LinkId link, bool got_payload) = 0;

  EventLoop& loop() { return loop_; }
  void send(LinkId link, bool with_payload) {
    loop_.send(link, {}, with_payload ? payload_ : Payload{});
  }

 private:
  EventLoop loop_;
  Payload payload_;
  Instant heard_ = loop_.now();
  bool has_compared_ = false;
};

/// Acknowledges a push, and answers a pull with the payload.
class Holder final : public End {
 public:
  using End::End;

  int serve(Listener listener) {
    loop().accept_from(std::move(listener));
    return loop().run_until_exit(*this);
  }

  void on_close(LinkId /*link*/, std::string_view /*why*/) override { loop().exit(0); }

 private:
  void answer(LinkId link, bool got_payload) override { send(link, !got_payload); }
};

class Mover final : public End {
 public:
  Mover(const NetOptions& options, std::size_t floats, Seconds length)
      : End(options, floats), bytes_(floats * sizeof(float)), length_(length) {}

  void measure(const Address& holder) {
    send(loop().dial(holder), true);
    loop().run_until_exit(*this);
    fmt::print("{{\"push\": {}, \"pull\": {}}}\n", rates_.at(0), rates_.at(1));
  }

  void on_close(LinkId /*link*/, std::string_view why) override { throw Error(std::string(why)); }

 private:
  void answer(LinkId link, bool /*got_payload*/) override {
    // The first of each kind makes its receiver's buffer, as a job's first step does.
    if (moved_++ == 0) began_ = loop().now();
    if (const Seconds took = loop().now() - began_; took >= length_) {
      rates_.push_back(static_cast<double>((moved_ - 1) * bytes_) / took.count());
      moved_ = 0;
    }
    if (rates_.size() == 2) return loop().exit(0);
    send(link, rates_.empty());
  }

  std::size_t bytes_;
  Seconds length_;
  std::size_t moved_ = 0;
  Instant began_;
  /// Of pushing, and then of pulling.
  std::vector<double> rates_;
};

int run(bool with_tls, std::size_t floats, Seconds length) {
  const NetOptions options{
      .key = JobKey::derive(std::to_string(random_token()), "wire"),
      .encryption = with_tls ? NetOptions::Encryption::always : NetOptions::Encryption::never,
      .max_payload_floats = floats};
  Listener listener = listen_on({}, Reach::loopback, false);
  const pid_t holder = ::fork();
  if (holder < 0) throw Error(with_errno("cannot start the second process"));
  if (holder == 0) return Holder(options, floats).serve(std::move(listener));
  Mover(options, floats, length).measure(listener.address);
  int status = 0;
  return ::waitpid(holder, &status, 0) == holder && status == 0 ? 0 : 1;
}

}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() != 3 || (words[0] != "plain" && words[0] != "tls") ||
        std::stoll(words[1]) < 4 || std::stod(words[2]) <= 0) {
      throw holdfast::InputError("usage: wire_bench plain|tls BYTES SECONDS");
    }
    return holdfast::run(words[0] == "tls", std::stoull(words[1]) / sizeof(float),
                         holdfast::Seconds(std::stod(words[2])));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
