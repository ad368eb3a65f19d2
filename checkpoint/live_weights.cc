#include "checkpoint/live_weights.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/open_checkpoint.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/saved_weights.h"
#include "core/math/vector.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

/// The checkpoint with only the layers of its chain that have changes after `step`.
Manifest with_layers_after(Step step, Manifest manifest) {
  if (step == 0) return manifest;
  std::erase_if(manifest.rows, [&](const RowFileSet& layer) { return layer.step <= step; });
  return manifest;
}

bool is_or_continues(const Manifest& manifest, std::optional<std::uint64_t> identity) {
  return identity && (identity_of(manifest) == *identity ||
                      std::ranges::count(manifest.ancestors, *identity) > 0);
}

/// A chain counts the ids that have no row yet too, but those take few of its bytes.
std::uint64_t most_rows_in(const Store& store, const Manifest& manifest, const TableLayout& table) {
  std::uint64_t fitting = 0;
  for (const RowFileSet& layer : manifest.rows) {
    for (const RowFile& file : layer.files) {
      if (file.table == table.name)
        fitting += file.bytes / (sizeof(RowHead) + (file.stride * sizeof(float)));
    }
  }
  return std::min(fitting, RowChain(store, manifest, table).most_rows());
}

template <class T>
void extend(std::vector<T>& values, std::span<const T> more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

class LiveWeights::Version final : public WeightReader {
 public:
  Version(Step step, std::vector<float> dense, std::shared_ptr<const Tables> tables)
      : step_(step), dense_(std::move(dense)), tables_(std::move(tables)) {}

  std::span<const float> dense() const override { return dense_; }
  std::size_t batches_at_once() const override { return 1; }
  void look_up(std::span<std::vector<Lookup>> batches) override {
    for (std::vector<Lookup>& lookups : batches) {
      for (std::size_t index = 0; index < lookups.size(); ++index)
        (*tables_)[index].read(step_, lookups[index]);
    }
  }

 private:
  Step step_;
  std::vector<float> dense_;
  std::shared_ptr<const Tables> tables_;
};

LiveWeights::LiveWeights(const Store& store, ParameterLayout layout, Duration look_every)
    : store_(store),
      layout_(std::move(layout)),
      look_every_(look_every),
      tables_(std::make_shared<Tables>()),
      loaded_(layout_.tables.size()) {
  for (const TableLayout& table : layout_.tables) tables_->emplace_back(table);
}

bool LiveWeights::can_advance_to(const Manifest& manifest) const {
  return !identity_ || is_or_continues(manifest, identity_) ||
         is_or_continues(manifest, descendant_);
}

std::uint64_t LiveWeights::bytes_to_load(const Manifest& manifest) const {
  std::uint64_t bytes = layout_.whole_size() * sizeof(float);
  for (const TableLayout& table : layout_.tables) {
    bytes += LiveTable::bytes_for(table, most_rows_in(store_, manifest, table));
  }
  return bytes;
}

std::shared_ptr<WeightReader> LiveWeights::advance(const Manifest& manifest) {
  expect(can_advance_to(manifest), "live weights stay with one run of a job");
  const std::uint64_t identity = identity_of(manifest);
  if (newest_ && identity == identity_) return newest_;
  const Step step = manifest.progress.step;
  if (!newest_) identity_ = identity;
  descendant_ = identity;
  last_look_ = Instant::clock::now();
  const Manifest needed = with_layers_after(newest_ ? step_ : 0, manifest);
  // In a bucket an open file goes all the same, and opening all would put off the first read.
  const std::shared_ptr<const Store> opened =
      is_url(store_.locate("")) ? nullptr : open_checkpoint_files(store_, needed);
  const Store& files = opened ? *opened : store_;

  std::vector<float> dense =
      SavedWeights::of_checkpoint(files, needed, layout_).read_dense(layout_);
  if (!all_finite(std::span(dense).first(layout_.size))) {
    throw DamagedCheckpoint(
        fmt::format("{} has weights that are not finite", store_.locate(checkpoint_folder(step))));
  }

  if (newest_) {
    // Nothing is staged until all has been read and verified.
    std::vector<StampedRows> changes(tables_->size());
    for (std::size_t index = 0; index < changes.size(); ++index) {
      read_rows(files, needed, layout_.tables[index], {}, step_,
                [&](const StampedRows& part, RowId /*last*/) {
                  extend<RowId>(changes[index].rows.ids, part.rows.ids);
                  extend<float>(changes[index].rows.values, part.rows.values);
                  extend<Stamp>(changes[index].stamps, part.stamps);
                });
    }
    for (std::size_t index = 0; index < changes.size(); ++index) {
      (*tables_)[index].stage(step, std::move(changes[index]));
    }
    earlier_.push_back({.version = newest_, .next = step});
  } else {
    for (std::size_t index = 0; index < tables_->size(); ++index)
      load_table(files, manifest, index);
  }
  identity_ = identity;
  step_ = step;
  newest_ = std::make_shared<Version>(step, std::move(dense), tables_);
  return newest_;
}

void LiveWeights::load_table(const Store& files, const Manifest& manifest, std::size_t index) {
  LiveTable& table = (*tables_)[index];
  Loaded& loaded = loaded_[index];
  const Step step = manifest.progress.step;
  if (!loaded.last) {
    table.reserve(most_rows_in(files, manifest, table.layout()));
  } else if (loaded.step < step) {
    read_rows(files, manifest, table.layout(), {.last = *loaded.last}, loaded.step,
              [&](const StampedRows& part, RowId /*last*/) { table.put(part); });
  }
  loaded.step = step;

  constexpr RowId kLastId = IdRange().last;
  if (loaded.last == kLastId) return;
  read_rows(files, manifest, table.layout(), {.first = loaded.last ? *loaded.last + 1 : 0}, 0,
            [&](const StampedRows& part, RowId last) {
              table.put(part);
              loaded.last = last;
            });
  loaded.last = kLastId;
}

// An id that has no row is left out. If it had one before, that has expired by its own stamp.
void LiveWeights::read_rows(const Store& files, const Manifest& manifest, const TableLayout& table,
                            IdRange range, Step since,
                            const std::function<void(const StampedRows&, RowId)>& take) {
  const Step step = manifest.progress.step;
  const RowChain chain(files, with_layers_after(since, manifest), table);
  StampedRows part;
  chain.scan_state(range, [&](const RowRun& run) {
    if (run.heads.empty()) return;
    part.rows.ids.clear();
    part.rows.values.clear();
    part.stamps.clear();
    run.for_each(chain.stride(), [&](const RowHead& head, std::span<const float> row) {
      // A layer that was merged, or that starts a chain, has older rows too.
      if (!head.has_row() || (since > 0 && age_at(step, head.seen) >= step - since)) return;
      part.rows.ids.push_back(head.id);
      extend(part.rows.values, row.first(table.width));
      part.stamps.push_back(head.seen);
    });
    rows_read_ += run.heads.size();
    take(part, run.heads.back().id);
    note_descendant();
  });
}

void LiveWeights::note_descendant() {
  if (Instant::clock::now() - last_look_ < look_every_) return;
  last_look_ = Instant::clock::now();
  try {
    const std::set<Step> steps = list_checkpoints(store_);
    if (steps.empty()) return;
    const Manifest newest = read_manifest(store_, *steps.rbegin());
    if (is_or_continues(newest, descendant_)) descendant_ = identity_of(newest);
  } catch (const Error&) {
    return;  // At worst, the next checkpoint is read whole.
  }
}

bool LiveWeights::tidy() {
  for (; !earlier_.empty() && earlier_.front().version.expired(); earlier_.pop_front()) {
    for (LiveTable& table : *tables_) table.apply_up_to(earlier_.front().next);
  }
  return earlier_.empty();
}

std::uint64_t LiveWeights::table_rows() const {
  std::uint64_t rows = 0;
  for (const LiveTable& table : *tables_) rows += table.rows();
  return rows;
}

std::uint64_t LiveWeights::table_bytes() const {
  std::uint64_t bytes = 0;
  for (const LiveTable& table : *tables_) bytes += table.bytes();
  return bytes;
}

}  // namespace holdfast
