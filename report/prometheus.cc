#include "report/prometheus.h"

#include <fmt/core.h>

#include "report/bottleneck.h"
#include "report/exposition.h"

namespace holdfast {
namespace {

std::string labels_of(const ReplicaStatus& replica) {
  return label("role", to_string(replica.name.role)) + "," +
         label("index", std::to_string(replica.name.index));
}

void expose_training(const History& history, Exposition& out) {
  const Status& status = history.status;
  out.metric("job_info", "The job.").sample(1, label("model_dir", history.title));
  out.metric("step", "Updates made. A rollback lowers it.").sample(status.step);
  out.metric("epoch", "Epochs completed.").sample(status.epoch);
  out.metric("progress_ratio", "The share of the job that is done.").sample(status.fraction_done);
  if (status.loss)
    out.metric("loss", "The training loss of the last seconds.").sample(*status.loss);
  out.metric("learning_rate", "Of the last update.").sample(status.learning_rate);
  out.metric("examples_per_second", "Over the last seconds.").sample(status.examples_per_second);
  out.metric("checkpoint_step", "The step of the newest checkpoint.").sample(status.checkpoint);
  out.metric("copies", "Copies of every parameter that could serve it.").sample(status.copies);
  out.metric("recoveries_total", "Replicas lost in this run.").sample(status.recoveries);
  if (status.backlog) {
    out.metric("backlog_segments", "Segments that no checkpoint has passed.")
        .sample(status.backlog->segments);
    out.metric("backlog_seconds", "How long the first of those has waited.")
        .sample(status.backlog->seconds);
  }
  if (!status.evaluation) return;
  out.metric("eval_step", "The step that was last evaluated.").sample(status.evaluation->step);
  out.metric("eval", "The scores of that step.");
  for (const auto& [name, value] : status.evaluation->eval)
    out.sample(value, label("metric", name));
}

void expose_time(std::span<const ReplicaStatus> replicas, Exposition& out) {
  const std::optional<Bottleneck> bottleneck = find_bottleneck(replicas);
  if (!bottleneck) return;
  out.metric("bottleneck", "1 for the part of a step that limits the job.");
  for (const StepPart part : kStepParts) {
    out.sample(part == bottleneck->part, label("part", to_string(part)));
  }
  out.metric("step_seconds", "A worker's time for each part of a step.");
  for (const ReplicaStatus& replica : replicas) {
    if (!replica.step_time) continue;
    for (const StepPart part : kStepParts) {
      out.sample((*replica.step_time)[part],
                 labels_of(replica) + "," + label("part", to_string(part)));
    }
  }
}

void expose_replicas(std::span<const ReplicaStatus> replicas, Exposition& out) {
  const auto each = [&](Role role, auto member) {
    for (const ReplicaStatus& replica : replicas) {
      if (replica.name.role == role) out.sample(replica.*member, labels_of(replica));
    }
  };
  out.metric("replica_info", "Where each replica is, and in which state.");
  for (const ReplicaStatus& replica : replicas) {
    out.sample(1, fmt::format("{},{},{}", labels_of(replica), label("host", replica.host),
                              label("state", to_string(replica.state))));
  }
  out.metric("replica_up", "1 if the replica has a process that answers.");
  for (const ReplicaStatus& replica : replicas) {
    out.sample(replica.pid != 0 && replica.state != ReplicaState::silent, labels_of(replica));
  }
  out.metric("slices", "The slices that a worker holds.");
  each(Role::worker, &ReplicaStatus::slices);
  out.metric("table_rows", "The rows that a server serves.");
  each(Role::ps, &ReplicaStatus::rows);
  out.metric("table_bytes", "The memory of a server's tables.");
  each(Role::ps, &ReplicaStatus::table_bytes);
}

}  // namespace

std::string to_prometheus(const History& history) {
  Exposition out;
  expose_training(history, out);
  expose_time(history.status.replicas, out);
  expose_replicas(history.status.replicas, out);
  return out.text();
}

}  // namespace holdfast
