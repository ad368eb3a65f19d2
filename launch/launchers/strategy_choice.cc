#include "launch/launchers/strategy_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "launch/supervisor/strategy.h"

namespace holdfast {
namespace {

const LayerSpec* first_table(const Job& job) {
  const auto found = std::ranges::find_if(
      job.model.layers, [](const LayerSpec& layer) { return layer.type().has_table(); });
  return found == job.model.layers.end() ? nullptr : &*found;
}

void require_no_use_for_servers(const Job& job) {
  if (job.train.strategy == Strategy::parameter_server) {
    throw InputError(R"(--ps 0 means all-reduce, but train.strategy is "parameter_server")");
  }
  if (job.train.mode == Mode::async) {
    throw InputError(R"(--ps 0 means all-reduce, which needs train.mode = "sync")");
  }
  if (const LayerSpec* layer = first_table(job)) {
    throw InputError(fmt::format(
        "--ps 0 leaves no server for the table of the layer {}; --set train.strategy=allreduce "
        "all-reduces the rest, and keeps tables on servers",
        layer->name));
  }
}

}  // namespace

void settle_strategy(Job& job, std::optional<std::uint32_t> servers, bool prefers_allreduce) {
  if (servers == 0U) require_no_use_for_servers(job);
  const bool is_open = job.train.strategy == Strategy::automatic && job.train.mode == Mode::sync &&
                       !servers && job.cluster.ps_copies < 2;
  if (servers == 0U || (is_open && prefers_allreduce)) job.train.strategy = Strategy::allreduce;
}

bool has_tables(const Job& job) { return job.provider_has_tables || first_table(job) != nullptr; }

bool needs_servers(const Job& job) { return make_strategy(job, has_tables(job))->needs_servers(); }

}  // namespace holdfast
