#include "data/formats/table_study.h"

#include <limits>

#include "core/base/error.h"
#include "data/limits.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kOverviewBytes = 2 << 20;
constexpr std::uint64_t kStretchBytes = 64 << 10;
constexpr std::uint64_t kStretchesRead = 8;
constexpr std::uint64_t kToTheEnd = std::numeric_limits<std::uint64_t>::max();

}  // namespace

TableStudy::TableStudy(const TextFile& text, const TextTableLayout& layout, const TableSpec& spec)
    : text_(text), layout_(layout), spec_(spec), markers_(spec.missing, spec.literal) {}

template <class Visit>
bool TableStudy::walk(Block block, std::uint64_t end, const Visit& visit) const {
  try {
    RowReader rows(text_, layout_.dialect, layout_.body, block);
    RowSplitter splitter;
    while (std::optional<std::string_view> row = rows.next()) {
      if (rows.row_place().offset >= end) return false;
      if (*row == layout_.header || is_blank_row(*row, layout_.dialect)) continue;
      const bool is_last = rows.is_last_row(*row);
      if (splitter.split(*row, layout_.dialect)) visit(splitter, rows, is_last);
    }
    return true;
  } catch (const InputError&) {
    return false;  // Whoever reads these rows as records says what is wrong with them.
  }
}

bool TableStudy::add_rows(Block block, std::uint64_t end, TableTally& tally) const {
  return walk(block, end, [&](const RowSplitter& row, const RowReader& rows, bool is_last) {
    tally.add(row, markers_, !is_last);
    tally.bytes += rows.row_end() + 1 - rows.row_place().offset;
  });
}

std::uint64_t TableStudy::stretches() const {
  const bool is_cut = text_.is_plain() && text_.file.size() > kOverviewBytes;
  return is_cut ? text_.file.size() / kStretchBytes : 1;
}

const TableTally& TableStudy::overview() const {
  if (layout_.first_rows.is_whole) return layout_.first_rows;
  const std::scoped_lock lock(overview_mutex_);
  if (overview_) return *overview_;
  TableTally tally(layout_.names.size(), layout_.dialect.separator);
  if (const std::uint64_t count = stretches(); count == 1) {
    tally.is_whole = add_rows({}, kOverviewBytes, tally);
  } else {
    for (std::uint64_t i = 0; i < kStretchesRead; ++i) {
      add_rows({.index = i * (count - 1) / (kStretchesRead - 1), .count = count}, kToTheEnd, tally);
    }
  }
  return overview_.emplace(std::move(tally));
}

LastRow TableStudy::judge(std::span<const std::string_view> cells, std::uint64_t offset) const {
  const std::scoped_lock lock(last_row_mutex_);
  if (!last_row_) last_row_ = weigh(cells, offset);
  return *last_row_;
}

/// Each step reads more, and nearly every table stops at the first.
LastRow TableStudy::weigh(std::span<const std::string_view> cells, std::uint64_t offset) const {
  if (spec_.totals) return *spec_.totals ? LastRow::totals : LastRow::example;
  const bool is_labelled = is_labelled_total(cells);
  if (spec_.literal) {
    return is_labelled && !layout_.header.empty() ? LastRow::doubtful : LastRow::example;
  }
  const auto rules_out = [&](const TableTally& tally) {
    return !tally.is_whole && !is_labelled && !may_be_totals(cells, tally);
  };
  if (rules_out(layout_.first_rows) || rules_out(overview())) return LastRow::example;
  if (overview().is_whole || offset > kMostCheckedBytes) {
    return judge_by_sums(cells, overview(), offset);
  }
  TableTally all(layout_.names.size(), layout_.dialect.separator);
  all.is_whole = add_rows({}, kToTheEnd, all);
  return judge_by_sums(cells, all, offset);
}

LastRow TableStudy::last_row() const {
  if (spec_.reads_every_row || spec_.literal) return LastRow::example;
  {
    const std::scoped_lock lock(last_row_mutex_);
    if (last_row_) return *last_row_;
  }
  LastRow found = LastRow::example;
  const std::uint64_t count = text_.is_plain() ? (text_.file.size() / kStretchBytes) + 1 : 1;
  walk({.index = count - 1, .count = count}, text_.is_plain() ? kToTheEnd : kOverviewBytes,
       [&](const RowSplitter& row, const RowReader& rows, bool is_last) {
         if (is_last) found = judge(row.cells(), rows.row_place().offset);
       });
  return found;
}

}  // namespace holdfast
