#include "ps/saver.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/row_file.h"
#include "checkpoint/shard_file.h"
#include "core/base/text.h"
#include "core/math/vector.h"

namespace holdfast {

struct Saver::Writing {
  // For the node's thread.
  /// Null once the saver has been destroyed.
  Saver* saver = nullptr;
  std::size_t table = 0;
  Instant last_progress;
  std::string error;

  // For the background thread while a task runs, and otherwise for the node's.
  bool is_finite = true;
  std::optional<ShardFile> file;
  std::vector<RowFile> row_files;
  RowRun run;
  std::optional<RowFileWriter> writer;
};

Saver::Saver(Context& context, ShardId shard, ShardState& state, std::function<void()> on_progress)
    : context_(context), shard_(shard), state_(state), on_progress_(std::move(on_progress)) {}

Saver::~Saver() {
  if (writing_) writing_->saver = nullptr;
}

void Saver::save(View view, Step since) {
  if (writing_) return;
  const Step step = state_.step();
  if (since >= step) since = 0;
  status_.writing = true;
  status_.progress = state_.progress();
  status_.file.reset();
  status_.row_files.clear();
  status_.error.clear();

  const std::string name =
      fmt::format("shard-{}-view-{}.bin", index_of(shard_), static_cast<std::uint64_t>(view));
  writing_ = std::make_shared<Writing>();
  writing_->saver = this;
  for (std::size_t index = 0; index < state_.tables.size(); ++index) {
    RowTable& table = state_.tables[index];
    table.open_snapshot(since);
    writing_->row_files.push_back({.name = row_file_name(step, since, index, name),
                                   .table = context_.config.model.layout.tables[index].name,
                                   .range = state_.ids,
                                   .stride = table.stride(),
                                   .since = since,
                                   .ids = table.ids()});
  }
  const Versions& versions = state_.versions;
  write([&store = context_.store, step, name, range = versions.range(), math = versions.math(),
         fence = versions.fence(), held_weights = versions.newest().weights,
         held_slots = versions.slots(),
         has_any_bits = versions.has_provided_optimizer()](Writing& writing) {
    const Payload weights = math->on_host(held_weights, fence, Memory::heap);
    const Payload slots = math->on_host(held_slots, fence, Memory::heap);
    writing.is_finite =
        all_finite(weights.values()) && (has_any_bits || all_finite(slots.values()));
    if (!writing.is_finite) return;
    writing.file = write_shard(store, step, name, range, weights.values(), slots.values());
  });
}

void Saver::write(std::function<void(Writing&)> work) {
  writing_->last_progress = context_.now();
  context_.runtime.run(
      Background::bulk_io, [writing = writing_, work = std::move(work)] { work(*writing); },
      [&runtime = context_.runtime, writing = writing_](const std::exception_ptr& error) {
        if (error) writing->error = message_of(error);
        const bool goes_on =
            writing->saver != nullptr && writing->error.empty() && writing->is_finite;
        if (!goes_on && writing->writer) {
          // Abandoning an upload blocks, so it is done in the background too.
          runtime.run(
              Background::bulk_io, [writing] { writing->writer.reset(); },
              [](const std::exception_ptr& /*error*/) {});
        }
        if (Saver* saver = writing->saver) {
          goes_on ? saver->write_next_run() : saver->finish();
          saver->on_progress_();
        }
      });
}

void Saver::write_next_run() {
  const std::size_t table = writing_->table;
  if (table == state_.tables.size()) return finish();
  const RowBounds& bounds = context_.config.row_bounds;
  const bool is_last = !state_.tables[table].read_snapshot(bounds.run, writing_->run);
  if (is_last) ++writing_->table;
  write([&store = context_.store, &bounds, table, is_last](Writing& writing) {
    writing.is_finite = all_finite(writing.run.values);
    if (!writing.is_finite) return;
    if (!writing.writer) writing.writer.emplace(store, writing.row_files[table], bounds.page);
    writing.writer->append(writing.run);
    if (!is_last) return;
    writing.row_files[table] = writing.writer->finish();
    writing.writer.reset();
  });
}

void Saver::finish() {
  const std::shared_ptr<Writing> writing = std::exchange(writing_, nullptr);
  close_snapshots();
  status_.writing = false;
  status_.error = writing->error;
  has_news_ = true;
  if (!writing->is_finite) {
    failure_ = fmt::format(
        "the weights or the optimizer's state are not finite at step {}; try a lower "
        "optimizer.learning_rate, or optimizer.clip_norm",
        status_.progress.step);
  } else if (status_.error.empty()) {
    status_.file = std::move(writing->file);
    status_.row_files = std::move(writing->row_files);
  }
}

void Saver::close_snapshots() {
  for (RowTable& table : state_.tables) table.close_snapshot();
}

bool Saver::is_behind() const {
  if (!writing_) return false;
  std::uint64_t set_aside = 0;
  for (const RowTable& table : state_.tables) set_aside += table.set_aside_bytes();
  return set_aside >
         std::max<std::uint64_t>(context_.config.row_bounds.set_aside, state_.table_bytes() / 16);
}

void Saver::give_up_if_stuck() {
  const Duration limit = from_seconds(context_.config.job.cluster.stuck_seconds);
  if (!is_behind() || context_.now() - writing_->last_progress < limit) return;
  writing_->error =
      fmt::format("a write of rows hung for {} (cluster.stuck_seconds)", to_string(limit));
  close_snapshots();
}

void Saver::acknowledge(Ticket ticket, Step step) {
  status_.ticket = ticket;
  status_.step = step;
  has_news_ = true;
}

}  // namespace holdfast
