#include "checkpoint/row_chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include <memory>
#include "core/base/copy.h"

namespace holdfast {
namespace {

constexpr std::size_t kRunBytes = std::size_t{1} << 20U;
constexpr std::size_t kPagesAtOnce = 256;

/// Goes through one layer's ids within a range.
class LayerCursor {
 public:
  LayerCursor(const Store& store, std::span<const RowFile> files, IdRange range)
      : store_(store), files_(files), range_(range), stride_(files.front().stride) {
    refill();
    while (head() != nullptr && head()->id < range.first) advance();
  }

  /// Null at the end.
  const RowHead* head() const {
    const bool has_one = next_head_ < run_.heads.size() && run_.heads[next_head_].id <= range_.last;
    return has_one ? &run_.heads[next_head_] : nullptr;
  }
  std::span<const float> row() const {
    return std::span(run_.values).subspan(next_value_, head()->has_row() ? stride_ : 0);
  }
  void advance() {
    next_value_ += row().size();
    if (++next_head_ == run_.heads.size()) refill();
  }

 private:
  void refill() {
    run_.clear();
    next_head_ = next_value_ = 0;
    for (; next_page_ == end_page_; files_ = files_.subspan(1)) {
      if (files_.empty()) return;
      if (!files_.front().range.overlaps(range_)) continue;
      if (reader_.emplace(store_, files_.front()).pages() == 0) continue;
      next_page_ = reader_->page_of(range_.first);
      end_page_ = reader_->page_of(range_.last) + 1;
    }
    std::vector<std::size_t> pages(std::min(kPagesAtOnce, end_page_ - next_page_));
    std::iota(pages.begin(), pages.end(), next_page_);
    next_page_ += pages.size();
    reader_->read(pages, [&](const RowRun& page) {
      run_.heads.insert(run_.heads.end(), page.heads.begin(), page.heads.end());
      run_.values.insert(run_.values.end(), page.values.begin(), page.values.end());
    });
  }

  const Store& store_;
  /// The files that have not been opened yet.
  std::span<const RowFile> files_;
  IdRange range_;
  std::size_t stride_;
  std::optional<RowFileReader> reader_;
  std::size_t next_page_ = 0;
  std::size_t end_page_ = 0;
  RowRun run_;
  std::size_t next_head_ = 0;
  std::size_t next_value_ = 0;
};

}  // namespace

RowChain::RowChain(const Store& store, const Manifest& manifest, TableLayout table)
    : store_(store), table_(std::move(table)), step_(manifest.progress.step) {
  for (const RowFileSet& layer : manifest.rows) {
    std::ranges::copy_if(layer.files, std::back_inserter(layers_.emplace_back()),
                         [&](const RowFile& file) { return file.table == table_.name; });
  }
  if (layers_.empty() || std::ranges::any_of(layers_, &std::vector<RowFile>::empty)) {
    throw DamagedCheckpoint(
        fmt::format("{} has no table \"{}\"", store.locate(checkpoint_folder(step_)), table_.name));
  }
}

std::uint64_t RowChain::ids_within(IdRange range) const {
  double ids = 0;
  for (const RowFile& file : layers_.back()) {
    if (!file.range.overlaps(range)) continue;
    const RowId shared =
        std::min(range.last, file.range.last) - std::max(range.first, file.range.first);
    ids += static_cast<double>(file.ids) *
           (static_cast<double>(shared) / static_cast<double>(file.range.last - file.range.first));
  }
  return static_cast<std::uint64_t>(ids);
}

std::function<bool(RowRun&)> RowChain::begin_scan(IdRange range, std::size_t bytes) const {
  auto cursors = std::make_shared<std::deque<LayerCursor>>();
  for (const std::vector<RowFile>& files : layers_) cursors->emplace_back(store_, files, range);
  return [this, cursors, bytes](RowRun& run) {
    run.clear();
    while (run.bytes() < bytes) {
      const LayerCursor* newest = nullptr;
      for (const LayerCursor& cursor : *cursors) {
        if (cursor.head() == nullptr) continue;
        if (newest == nullptr || cursor.head()->id <= newest->head()->id) newest = &cursor;
      }
      if (newest == nullptr) return false;
      const RowHead head = *newest->head();
      if (!has_expired(table_.policy, step_, head.seen)) run.add(head, newest->row());
      for (LayerCursor& cursor : *cursors) {
        if (cursor.head() != nullptr && cursor.head()->id == head.id) cursor.advance();
      }
    }
    return true;
  };
}

void RowChain::scan_state(IdRange range, const std::function<void(const RowRun&)>& take) const {
  const std::function<bool(RowRun&)> next = begin_scan(range, kRunBytes);
  RowRun run;
  for (bool has_more = true; has_more; take(run)) has_more = next(run);
}

void RowChain::scan(const std::function<void(const RowSet&)>& take) {
  RowSet rows;
  scan_state({}, [&](const RowRun& run) {
    rows.ids.clear();
    rows.values.clear();
    run.for_each(stride(), [&](const RowHead& head, std::span<const float> row) {
      if (!head.has_row()) return;
      const std::span<const float> weights = row.first(table_.width);
      rows.ids.push_back(head.id);
      rows.values.insert(rows.values.end(), weights.begin(), weights.end());
    });
    take(rows);
  });
}

std::vector<bool> RowChain::fetch(RowSet& rows) {
  std::vector<bool> is_found(rows.ids.size());
  rows.values.assign(rows.ids.size() * table_.width, 0.0F);
  for (const std::vector<RowFile>& files : layers_) {
    for (const RowFile& file : files) fetch_from(file, rows, is_found);
  }
  return is_found;
}

void RowChain::fetch_from(const RowFile& file, RowSet& rows, std::vector<bool>& is_found) {
  std::span<const RowId> ids = file.range.within(rows.ids);
  if (ids.empty() || file.pages == 0) return;
  const RowFileReader& reader = readers_.try_emplace(file.name, store_, file).first->second;
  std::vector<std::size_t> pages;
  for (const RowId id : ids) {
    const std::size_t page = reader.page_of(id);
    if (pages.empty() || pages.back() != page) pages.push_back(page);
  }
  reader.read(pages, [&](const RowRun& page) {
    page.for_each(file.stride, [&](const RowHead& head, std::span<const float> row) {
      while (!ids.empty() && ids.front() < head.id) ids = ids.subspan(1);
      if (ids.empty() || ids.front() != head.id) return;
      const auto place = static_cast<std::size_t>(ids.data() - rows.ids.data());
      const auto weights = std::span(rows.values).subspan(place * table_.width, table_.width);
      is_found[place] = head.has_row() && !has_expired(table_.policy, step_, head.seen);
      if (is_found[place]) {
        copy_floats(row.first(table_.width), weights);
      } else {
        std::ranges::fill(weights, 0.0F);
      }
    });
  });
}

std::optional<std::vector<RowFileSet>> extend_chain(std::span<const RowFileSet> base,
                                                    RowFileSet layer) {
  const Step since = std::ranges::max(layer.files, {}, &RowFile::since).since;
  if (since == 0) return std::vector{std::move(layer)};
  if (base.empty() || since > base.back().step) return std::nullopt;
  std::vector<RowFileSet> chain(base.begin(), base.end());
  chain.push_back(std::move(layer));
  return chain;
}

std::uint64_t bytes_of(const RowFileSet& layer) {
  std::uint64_t bytes = 0;
  for (const RowFile& file : layer.files) bytes += file.bytes;
  return bytes;
}

bool is_worth_extending(std::span<const RowFileSet> chain, const CheckpointSpec& spec) {
  if (chain.empty() || chain.size() >= spec.max_chain) return false;
  std::uint64_t changes = 0;
  for (const RowFileSet& layer : chain.subspan(1)) changes += bytes_of(layer);
  return changes <= bytes_of(chain.front());
}

}  // namespace holdfast
