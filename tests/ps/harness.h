#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "ps/server.h"

// A real Server whose messages, clock and background tasks are in the test's hands.

namespace holdfast::ps_test {

inline constexpr std::size_t kFloats = 64;
inline constexpr std::uint32_t kBatch = 5;
inline constexpr View kView{1};
// Links that the server did not dial.
inline constexpr LinkId kWorker{101};
inline constexpr LinkId kOtherWorker{102};
inline constexpr LinkId kFollower{103};

/// A job of two lanes and kFloats weights that start at zero. It trains by SGD at a rate of 1, so
/// an update subtracts the mean of its slices' gradients. The table has rows of one float.
ProcessConfig make_config(bool has_table = false);

/// Server `primary` has each of `shards`, and `follower` follows it if there is one.
Plan make_plan(std::size_t shards = 1, std::uint32_t primary = 0,
               std::optional<std::uint32_t> follower = std::nullopt);

/// The push of the slice of `lane` that follows `taken` earlier ones. It has a weight of 1.
Push make_push(Step version, std::size_t lane, std::uint64_t taken);

Payload filled(float value, std::size_t count = kFloats);
std::vector<float> floats_of(const Payload& payload);
/// A gradient of `value` for one row of the table.
Payload row_gradient(RowId id, float value);

struct Frame {
  LinkId link = LinkId::none;
  std::vector<std::byte> bytes;
  Payload payload;
};

class FakeRuntime final : public Runtime {
 public:
  Instant now() const override { return time; }
  LinkId dial(const Address& address) override;
  void send(LinkId link, std::span<const std::byte> message, const Payload& payload) override;
  void close(LinkId /*link*/) override {}
  void run(Background thread, Work work, Done done) override;
  void exit(int /*status*/) override {}

  /// Runs background tasks, and those that they start, until there are none.
  void run_tasks();

  Instant time = Instant{} + std::chrono::hours(1);
  /// By host, the last link that was dialled.
  std::map<std::string, LinkId> dialled;
  bool keeps_frames = true;
  std::vector<Frame> sent;

 private:
  LinkId last_link_ = LinkId::none;
  std::deque<std::pair<Work, Done>> tasks_;
};

/// Keeps the files that are written whole. Any other use throws Error.
class FakeStore final : public Store {
 public:
  std::string locate(std::string_view name) const override { return std::string(name); }
  void write(std::string_view name, std::span<const Bytes> parts, Durability durability) override;
  std::unique_ptr<Upload> begin_write(std::string_view /*name*/) override { refuse(); }
  void append(std::string_view /*name*/, std::string_view /*lines*/) override { refuse(); }
  std::optional<std::uint64_t> size(std::string_view /*name*/) const override { refuse(); }
  std::optional<std::string> read_text(std::string_view /*name*/) const override { refuse(); }
  void read(std::string_view /*name*/, std::uint64_t /*offset*/,
            std::span<std::byte> /*into*/) const override {
    refuse();
  }
  std::unique_ptr<ReadableFile> open(std::string_view /*name*/) const override { refuse(); }
  std::size_t seek_bytes() const override { return 1; }
  std::vector<std::string> list(std::string_view /*folder*/) const override { refuse(); }
  void remove(std::string_view /*name*/) override { refuse(); }

  std::map<std::string, std::vector<float>> files;

 private:
  [[noreturn]] static void refuse() { throw Error("this store only takes whole files"); }
};

template <class Body>
struct Sent {
  Body body;
  Payload payload;
};

class TestServer {
 public:
  /// It has loaded what `plan` gives to server `index`.
  explicit TestServer(const MakeUpdateOrder& make_order, ProcessConfig config = make_config(),
                      const Plan& plan = make_plan(), std::uint32_t index = 0);

  template <class Body>
  void deliver(LinkId link, const Body& body, const Payload& payload = {}) {
    server.on_frame(link, codec_.encode(&body), payload);
  }
  template <class Body>
  void from_master(const Body& body) {
    deliver(runtime.dialled.at("master"), body);
  }

  /// Removes the messages of one kind that the server has sent on `link`, and returns them.
  template <class Body>
  std::vector<Sent<Body>> take(LinkId link) {
    std::vector<Sent<Body>> found;
    std::erase_if(runtime.sent, [&](const Frame& frame) {
      const Body* body = frame.link == link ? as<Body>(codec_.decode(frame.bytes)) : nullptr;
      if (body != nullptr) found.push_back({*body, frame.payload});
      return body != nullptr;
    });
    return found;
  }

  /// Pushes `gradient` for every weight from each of the two lanes.
  void sync_step(Step version, float gradient);
  /// Pulls for both lanes. Nothing unless weights come at once.
  std::optional<Sent<Weights>> pull(Step version, ShardId shard = kLeadShard, View view = kView);
  /// The row as of `version`; nothing if that is gone.
  std::optional<float> pull_row(Step version, RowId id, View view = kView);

  /// Moves the clock on, with ticks often enough that the server does not think itself frozen.
  void wait(Duration time);
  /// What the master has last been told of a shard.
  ShardReport last_report(ShardId shard = kLeadShard);
  /// What the master is told at the next heartbeat.
  ShardReport next_report(ShardId shard = kLeadShard);
  /// The published version, as of the next heartbeat.
  Step step(ShardId shard = kLeadShard) { return next_report(shard).progress.value().step; }

  FakeRuntime runtime;
  FakeStore store;
  Context context;
  Server server;

 private:
  Codec codec_;
  ServerReport report_;
};

}  // namespace holdfast::ps_test
