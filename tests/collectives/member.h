#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collectives/all_reduce.h"
#include "core/net/event_loop.h"
#include "core/protocol/actor.h"

namespace holdfast {

/// One process of collectives_test. It plays a part, which is a list of steps, and posts what
/// becomes of it in files that end in its index.
class Member final : public Node {
 public:
  struct Options {
    /// "shared_memory", "tcp", "tls", "mpi", "staged" or "nccl".
    std::string transport;
    std::string part;
    std::uint32_t members = 0;
    std::uint32_t index = 0;
    std::optional<Address> relay;
  };

  static NetOptions net_options(bool encrypts);

  Member(EventLoop& loop, Options options);

  void on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) override;
  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;

 private:
  /// True once it is done. It throws Error if a result is wrong.
  using Task = std::function<bool()>;

  void advance();
  void then(Task task) { tasks_.push_back(std::move(task)); }
  void tell(std::string_view topic, const std::string& text = "") const;
  Instant deadline() const { return loop_.now() + timeout_; }
  /// Whether the round is over. Throws Error if it has failed.
  bool is_over();
  std::shared_ptr<Buffer> buffer_of(std::span<const float> values);
  std::vector<float> values_of(const Payload& payload);

  void join(const std::vector<std::uint32_t>& workers);
  void check_everything(std::initializer_list<std::size_t> counts);
  Task round_of(std::size_t count);
  Task sum_of(std::size_t count, GradientCompression compression, AllReduce::Receivers receivers);
  /// Repeats what `make` returns until the exchange fails, and posts why.
  void until_failure(const std::function<Task()>& make);
  void train_until_a_loss();
  void outwait_a_frozen_peer();

  EventLoop& loop_;
  Options options_;
  Codec codec_;
  std::shared_ptr<VectorMath> math_ = host_math();
  Memory memory_ = Memory::shared;
  std::unique_ptr<Exchange> exchange_;
  std::deque<Task> tasks_;
  Duration timeout_;
  std::uint64_t rosters_ = 0;
  /// Seeds the values of each round and sum, alike on all members.
  std::uint64_t checks_ = 0;
  bool is_over_nccl_ = false;
  bool heeds_verdict_ = false;
};

}  // namespace holdfast
