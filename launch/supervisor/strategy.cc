#include "launch/supervisor/strategy.h"

#include <fmt/core.h>

#include "core/base/text.h"

namespace holdfast {
namespace {

class SyncServers final : public DistributionStrategy {
 public:
  explicit SyncServers(bool has_teams) : has_teams_(has_teams) {}

  std::unique_ptr<Topology> make_topology(const Context& context) const override {
    return make_sync_topology(context);
  }
  // The workers' cores are idle during an update.
  ServerOptions server_options(const ProcessConfig& config, std::size_t cores) const override {
    return {.make_order = make_sync_order, .blocks = config.blocks, .threads = cores};
  }
  WorkerStrategy::Make worker(const std::optional<Address>& /*relay*/,
                              const std::optional<ExchangeGpu>& /*gpu*/) const override {
    return make_sync_strategy;
  }

 private:
  bool workers_listen() const override { return has_teams_; }

  bool has_teams_;
};

class AsyncServers final : public DistributionStrategy {
 public:
  std::unique_ptr<Topology> make_topology(const Context& context) const override {
    return make_async_topology(context);
  }
  // The workers do not wait for an update, and leave no core idle.
  ServerOptions server_options(const ProcessConfig& config, std::size_t /*cores*/) const override {
    return {.make_order = make_async_order, .blocks = config.blocks};
  }
  WorkerStrategy::Make worker(const std::optional<Address>& /*relay*/,
                              const std::optional<ExchangeGpu>& /*gpu*/) const override {
    return make_async_strategy;
  }

 private:
  bool workers_listen() const override { return false; }
};

class AllReduceWorkers final : public DistributionStrategy {
 public:
  explicit AllReduceWorkers(bool has_tables) : has_tables_(has_tables) {}

  std::unique_ptr<Topology> make_topology(const Context& context) const override {
    return make_allreduce_topology(context);
  }
  // Servers hold tables, and no block of the dense parameters.
  ServerOptions server_options(const ProcessConfig& /*config*/, std::size_t cores) const override {
    return {.make_order = make_sync_order, .blocks = {}, .threads = cores};
  }
  WorkerStrategy::Make worker(const std::optional<Address>& relay,
                              const std::optional<ExchangeGpu>& gpu) const override {
    return AllReduceStrategy::maker(relay, gpu);
  }

  bool needs_servers() const override { return has_tables_; }
  bool workers_hold_state() const override { return true; }

  std::string describe(const ClusterSpec& spec) const override {
    std::string text = "; all-reduce";
    if (spec.workers > 0) text += " among " + counted(spec.workers, "worker");
    if (spec.servers == 0) return text;
    return fmt::format("{}, {}", text,
                       has_tables_ ? "tables on " + counted(spec.servers, "server")
                                   : counted(spec.servers, "idle server"));
  }

 private:
  bool workers_listen() const override { return true; }

  bool has_tables_;
};

}  // namespace

std::string DistributionStrategy::describe(const ClusterSpec& spec) const {
  if (spec.workers == 0 || spec.servers == 0) return "";
  return fmt::format("; {}, {}", counted(spec.workers, "worker"), counted(spec.servers, "server"));
}

std::unique_ptr<DistributionStrategy> make_strategy(const Job& job, bool has_tables) {
  if (job.train.strategy == Strategy::allreduce)
    return std::make_unique<AllReduceWorkers>(has_tables);
  if (job.train.mode == Mode::async) return std::make_unique<AsyncServers>();
  return std::make_unique<SyncServers>(!has_tables && job.cluster.transport != Transport::tcp);
}

}  // namespace holdfast
