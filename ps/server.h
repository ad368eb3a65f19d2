#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/master_link.h"
#include "ps/follower.h"
#include "ps/primary.h"

namespace holdfast {

/// A parameter server: it holds the copies of shards that the master's plan gives it, and routes
/// messages to them.
class Server final : public Actor {
 public:
  /// Says whether the host is about to run out of memory, with tables of so many bytes to blame.
  using MemoryGauge = std::function<bool(std::uint64_t)>;

  /// Updates and reads of rows are shared among `threads` threads.
  explicit Server(Context& context, MemoryGauge is_short_of_memory = {}, std::size_t threads = 1);

  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;
  /// SIGTERM: asks the master to let it go.
  void on_terminate();

 private:
  /// A shard is loading until it has a primary or a follower, or its checkpoint proves damaged.
  struct Copy {
    bool is_primary = false;
    std::optional<Primary> primary;
    std::optional<Follower> follower;
    std::string damage;
    /// Of its tables, while it loads, or if it has proved too large to.
    std::shared_ptr<std::atomic<std::uint64_t>> loaded_bytes =
        std::make_shared<std::atomic<std::uint64_t>>();

    std::uint64_t table_bytes() const;
  };

  struct Reader {
    Pull pull;
    /// For its version, or for the plan that makes sense of it.
    bool is_waiting = false;
    /// Weights that it may be reading in place, until its next pull.
    Payload lent;
  };

  /// What a worker's link needs beyond single messages.
  struct WorkerLink {
    explicit WorkerLink(Memory memory) : answers(memory) {}

    ElasticPool answers;
    /// Of the push that comes next.
    Payload rows;
    Pieces pieces;
  };

  void on_message(LinkId link, Message message, Payload payload) override;
  void obey(Message message);
  void adopt(const Plan& plan);
  void load(ShardId shard, bool as_primary);
  void instruct(ShardId shard, Copy& copy);

  void lead(ShardId shard, Copy& copy, std::unique_ptr<ShardState> state);
  WorkerLink& worker_link(LinkId link);
  Primary* primary_of(ShardId shard);
  /// Runs `change`, and serves those who waited if it published a version.
  template <class Change>
  void update(Primary& primary, const Change& change);
  void take_pull(LinkId link, const Pull& pull);
  /// False if the reader must go on waiting.
  bool serve(LinkId link, Reader& reader);
  void serve_all();
  void admit_followers();

  std::uint64_t table_bytes() const;
  void report_news();
  void report();

  MasterLink master_;
  MemoryGauge is_short_of_memory_;
  ThreadPool threads_;
  /// For all tables. Loads read it.
  std::atomic<std::uint64_t> table_limit_;
  Plan plan_;
  SaveOrder order_;
  /// Shared, so that a load can tell whether its copy is still wanted.
  std::map<ShardId, std::shared_ptr<Copy>> copies_;
  std::map<LinkId, Reader> readers_;
  /// The readers that wait, which in async mode are few of them.
  std::vector<LinkId> waiting_;
  std::map<LinkId, WorkerLink> worker_links_;
  /// Followers that heard of their pairing before this server did.
  std::map<LinkId, Follow> follows_;
  ServerReport report_;
};

}  // namespace holdfast
