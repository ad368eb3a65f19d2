#include "ps/saver.h"

#include <fmt/core.h>

#include "compute/cpu/vector.h"
#include "fault/shard_file.h"

namespace holdfast {

void Saver::save(const Versions& versions, View view) {
  SaveStatus& status = shared_->status;
  const Step step = versions.newest().progress.step;
  if (status.writing) return;
  status.writing = true;
  status.progress = versions.newest().progress;
  status.file.reset();
  status.error.clear();

  auto file = std::make_shared<std::optional<ShardFile>>();
  context_.runtime.run(
      Background::bulk_io,
      [&store = context_.store, file, step, range = versions.range(),
       weights = versions.newest().weights, slots = versions.slots(),
       name = fmt::format("shard-{}-view-{}.bin", index_of(shard_),
                          static_cast<std::uint64_t>(view))] {
        if (all_finite(weights.values()) && all_finite(slots.values())) {
          *file = write_shard(store, step, name, range, weights.values(), slots.values());
        }
      },
      [shared = shared_, file, step](const std::exception_ptr& error) {
        shared->status.writing = false;
        shared->status.file = std::move(*file);
        shared->has_news = true;
        if (error) {
          shared->status.error = message_of(error);
        } else if (!shared->status.file) {
          shared->failure = fmt::format(
              "the weights or the optimizer's state are not finite at step {}; try a lower "
              "optimizer.learning_rate, or optimizer.clip_norm",
              step);
        }
      });
}

void Saver::acknowledge(Ticket ticket, Step step) {
  shared_->status.ticket = ticket;
  shared_->status.step = step;
  shared_->has_news = true;
}

}  // namespace holdfast
