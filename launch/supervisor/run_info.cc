#include "launch/supervisor/run_info.h"

#include "core/storage/file_names.h"
#include "report/json.h"

namespace holdfast {

void write_run(Store& store, const RunInfo& run) {
  const Json json = {{"job_digest", run.job_digest},
                     {"key_mark", run.key_mark},
                     {"workers", run.replica_counts.workers},
                     {"servers", run.replica_counts.servers},
                     {"evaluator", run.evaluator},
                     {"train_examples", run.train_examples}};
  store.write_text(kRunFile, dump(json), Durability::synced);
}

std::optional<RunInfo> read_run(const Store& store) {
  return read_json(store, kRunFile, [](const Json& json) {
    return RunInfo{.job_digest = json.at("job_digest"),
                   .key_mark = json.at("key_mark"),
                   .replica_counts = {.workers = json.at("workers"), .servers = json.at("servers")},
                   .evaluator = json.at("evaluator"),
                   .train_examples = json.at("train_examples")};
  });
}

}  // namespace holdfast
