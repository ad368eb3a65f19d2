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
#include "ps/update_order.h"

namespace holdfast {

/// Given the bytes that tables take, says whether they are about to exhaust the host's memory.
using MemoryGauge = std::function<bool(std::uint64_t table_bytes)>;

struct ServerOptions {
  MakeUpdateOrder make_order;
  /// The dense parameters that the servers share out: none beside an all-reduce group.
  Blocks blocks;
  /// May be empty.
  MemoryGauge is_short_of_memory;
  /// Updates and reads of rows are shared among this many threads.
  std::size_t threads = 1;
};

/// A parameter server: it holds the copies of shards that the master's plan gives it, routes
/// messages to them, and reports on them. For the node's thread; it must outlive the runtime's
/// tasks. A damaged checkpoint or a lack of room for tables is reported to the master, and any
/// other failure to load a shard throws Error.
class Server final : public Actor {
 public:
  /// `context` must outlive it.
  Server(Context& context, ServerOptions options);

  void on_close(LinkId link, std::string_view why) override;
  void on_tick() override;
  /// For SIGTERM: asks the master to let this server leave.
  void on_terminate();

 private:
  /// A copy of a shard. It is loading until `primary`, `follower` or `damage` is set.
  struct Copy {
    bool is_primary = false;
    std::optional<Primary> primary;
    std::optional<Follower> follower;
    std::string damage;
    /// The size of its tables while they load, or when they proved too large. The load writes it.
    std::shared_ptr<std::atomic<std::uint64_t>> loaded_bytes =
        std::make_shared<std::atomic<std::uint64_t>>();

    std::uint64_t table_bytes() const;
  };

  /// The last pull on a link.
  struct Reader {
    Pull pull;
    /// The pull waits for its version, or for the plan of its view.
    bool is_waiting = false;
    /// The pull has been sent the shard's NormPart.
    bool has_norm_part = false;
    /// Weights that the worker may be reading in place, until its next pull.
    Payload lent;
  };

  /// What a worker's link needs beyond single messages.
  struct WorkerLink {
    WorkerLink(Context& context, const ThreadPool& threads) : row_responder(context, threads) {}

    RowResponder row_responder;
    /// The parts of the next push that have come ahead of it.
    Payload rows;
    Pieces pieces;
  };

  void on_message(LinkId link, Message message, Payload payload) override;
  void on_master_message(Message message);
  void adopt(const Plan& plan);
  void load(ShardId shard, bool as_primary);
  void apply_plan(ShardId shard, Copy& copy);

  void make_primary(ShardId shard, Copy& copy, std::unique_ptr<ShardState> state);
  WorkerLink& worker_link(LinkId link);
  Primary* primary_of(ShardId shard);
  /// Runs `call`, and serves the waiting pulls if it made `primary` publish a version or wait for a
  /// norm.
  template <class Call>
  void call_and_serve(Primary& primary, const Call& call);
  void take_pull(LinkId link, const Pull& pull);
  /// False if the reader must go on waiting.
  bool serve(LinkId link, Reader& reader);
  void serve_waiting();
  void admit_followers();

  std::uint64_t table_bytes() const;
  /// Reports now if something cannot wait for the next heartbeat.
  void report_news();
  void report();

  ServerOptions options_;
  MasterLink master_;
  ThreadPool threads_;
  /// The most bytes for the tables of all copies. Loads read it in the background.
  std::atomic<std::uint64_t> table_limit_;
  Plan plan_;
  SaveOrder save_order_;
  /// Shared, so that a load can tell whether its copy is still wanted.
  std::map<ShardId, std::shared_ptr<Copy>> copies_;
  std::map<LinkId, Reader> readers_;
  /// The readers that wait. In async mode they are few, so a new version does not visit them all.
  std::vector<LinkId> waiting_;
  std::map<LinkId, WorkerLink> worker_links_;
  /// Followers that heard of their pairing before this server did.
  std::map<LinkId, Follow> follows_;
  ServerReport report_;
};

}  // namespace holdfast
