#include "python/native/slice_rows.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "core/base/hash.h"
#include "core/base/plain_ids.h"
#include "core/job/job_file.h"
#include "core/params/copy_row.h"
#include "core/params/row_table.h"
#include "python/native/handle.h"
#include "python/native/table_keys.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kPaddingPlace = std::numeric_limits<std::uint32_t>::max();

void empty_sums(RowSums& sums) {
  sums.ids.clear();
  sums.occurrences.clear();
  sums.values.clear();
}

/// For the trial before step 1, when there are no servers: it shows what their empty tables would.
struct TrialRows final : Handle {
  TrialRows(const Job& job, std::span<const TableLayout> layouts)
      : rows(layouts, [this](std::vector<Lookup>& lookups) {
          for (std::size_t index = 0; index < lookups.size(); ++index)
            tables[index].read(0, lookups[index].gradient.ids, lookups[index].rows);
        }) {
    for (const TableLayout& layout : layouts) tables.emplace_back(job, layout, IdRange(), 0);
  }

  std::vector<RowTable> tables;
  SliceRows rows;
};

}  // namespace

SliceRows::SliceRows(std::span<const TableLayout> tables, RowSource source)
    : source_(std::move(source)),
      held_(tables.size()),
      request_(tables.size()),
      sums_(tables.size()),
      batch_{.size = 1, .columns = std::vector<Column>(1)},
      addend_(tables.size()) {
  for (const TableLayout& table : tables) widths_.push_back(table.width);
}

void SliceRows::begin() {
  call_count_ = 0;
  for (RowSet& held : held_) held.ids.clear();
  for (Lookup& lookup : request_) lookup.gradient.ids.clear();
  for (RowSums& sums : sums_) empty_sums(sums);
}

void SliceRows::find_ids(std::span<const std::int64_t> ids, std::optional<std::int64_t> padding,
                         Lookup& lookup) {
  std::vector<RowId>& mixed = batch_.columns.front().ids;
  mixed.clear();
  for (const std::int64_t id : ids) {
    if (id != padding) mixed.push_back(row_id_of(id));
  }
  const TableLayout of_column{.columns = {0}};
  finder_.find({&of_column, 1}, batch_, found_);
  std::swap(lookup, found_.front());

  std::size_t kept = mixed.size();
  lookup.places.resize(ids.size());
  for (std::size_t index = ids.size(); index > kept; --index) {
    lookup.places[index - 1] = ids[index - 1] == padding ? kPaddingPlace : lookup.places[--kept];
  }
}

bool SliceRows::want(std::size_t table, std::span<const RowId> ids) {
  missing_.clear();
  std::ranges::set_difference(ids, held_[table].ids, std::back_inserter(missing_));
  if (missing_.empty()) return false;
  std::vector<RowId>& wanted = request_[table].gradient.ids;
  merged_.ids.clear();
  std::ranges::set_union(wanted, missing_, std::back_inserter(merged_.ids));
  std::swap(wanted, merged_.ids);
  return true;
}

void SliceRows::fetch() {
  for (std::size_t table = 0; table < request_.size(); ++table)
    request_[table].rows.resize(request_[table].gradient.ids.size() * widths_[table]);
  source_(request_);
  for (std::size_t table = 0; table < request_.size(); ++table) {
    if (request_[table].gradient.ids.empty()) continue;
    hold(request_[table], widths_[table], held_[table]);
    request_[table].gradient.ids.clear();
  }
}

void SliceRows::hold(Lookup& fetched, std::size_t width, RowSet& held) {
  if (held.ids.empty()) {
    std::swap(held.ids, fetched.gradient.ids);
    std::swap(held.values, fetched.rows);
    return;
  }

  merged_.ids.clear();
  std::ranges::merge(held.ids, fetched.gradient.ids, std::back_inserter(merged_.ids));
  merged_.values.resize(merged_.ids.size() * width);
  for (std::size_t place = 0, old = 0; place < merged_.ids.size(); ++place) {
    const bool is_old = old < held.ids.size() && held.ids[old] == merged_.ids[place];
    const float* row = is_old ? &held.values[old++ * width] : &fetched.rows[(place - old) * width];
    copy_row(row, width, &merged_.values[place * width]);
  }
  std::swap(held, merged_);
}

void SliceRows::expect_ids(std::size_t table, std::span<const std::int64_t> ids,
                           std::optional<std::int64_t> padding) {
  find_ids(ids, padding, expected_);
  want(table, expected_.gradient.ids);
}

std::size_t SliceRows::look_up(std::size_t table, std::span<const std::int64_t> ids,
                               std::optional<std::int64_t> padding, float* vectors) {
  if (call_count_ == calls_.size()) calls_.emplace_back();
  Call& call = calls_[call_count_];
  call.table = table;
  find_ids(ids, padding, call.lookup);
  const std::vector<RowId>& distinct = call.lookup.gradient.ids;
  if (want(table, distinct)) fetch();

  const RowSet& held = held_[table];
  const std::size_t width = widths_[table];
  row_of_.resize(distinct.size());
  for (std::size_t place = 0, at = 0; place < distinct.size(); ++place) {
    while (held.ids[at] != distinct[place]) ++at;
    row_of_[place] = &held.values[at * width];
  }
  for (const std::uint32_t place : call.lookup.places) {
    if (place == kPaddingPlace) {
      std::fill_n(vectors, width, 0.0F);
    } else {
      copy_row(row_of_[place], width, vectors);
    }
    vectors += width;
  }
  return call_count_++;
}

void SliceRows::add_gradient(std::size_t call, const float* gradient, float weight) {
  auto& [table, lookup] = calls_.at(call);
  const std::size_t width = widths_[table];
  RowSums& own = lookup.gradient;
  own.values.assign(own.ids.size() * width, 0.0F);
  for (const std::uint32_t place : lookup.places) {
    if (place != kPaddingPlace) {
      float* sum = &own.values[place * width];
#pragma omp simd
      for (std::size_t i = 0; i < width; ++i) sum[i] += gradient[i] * weight;
    }
    gradient += width;
  }
  if (sums_[table].ids.empty()) return std::swap(sums_[table], own);
  std::swap(addend_[table], own);
  add_to(sums_, addend_, spare_);
  empty_sums(addend_[table]);
}

void SliceRows::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

// The next four are on a step's path, so they take plain arguments in place of JSON.

extern "C" void holdfast_begin_rows(SliceRows* rows) noexcept { rows->begin(); }

extern "C" void holdfast_expect_rows(SliceRows* rows, std::size_t table, const std::int64_t* ids,
                                     std::size_t count, bool has_padding,
                                     std::int64_t padding) noexcept {
  try {
    rows->expect_ids(table, {ids, count}, has_padding ? std::optional(padding) : std::nullopt);
  } catch (const std::exception&) {
    rows->keep_failure(std::current_exception());
  }
}

/// The call's number, or -1 after a failure, which `rows` keeps.
extern "C" std::int64_t holdfast_look_up_rows(SliceRows* rows, std::size_t table,
                                              const std::int64_t* ids, std::size_t count,
                                              bool has_padding, std::int64_t padding,
                                              float* vectors) noexcept {
  try {
    return static_cast<std::int64_t>(rows->look_up(
        table, {ids, count}, has_padding ? std::optional(padding) : std::nullopt, vectors));
  } catch (const std::exception&) {
    rows->keep_failure(std::current_exception());
    return -1;
  }
}

extern "C" void holdfast_add_row_gradient(SliceRows* rows, std::size_t call, const float* gradient,
                                          float weight) noexcept {
  try {
    rows->add_gradient(call, gradient, weight);
  } catch (const std::exception&) {
    rows->keep_failure(std::current_exception());
  }
}

/// A handle, and the address of its SliceRows.
extern "C" char* holdfast_open_trial_rows(const char* text) {
  return answer(text, [](const Json& arguments) {
    auto trial =
        std::make_unique<TrialRows>(job_from_json(arguments.at("job").dump(), "holdfast.fit"),
                                    torch_tables_in(arguments.at("tables")));
    const std::uintptr_t rows = address_of(&trial->rows);
    return Json{{"rows", rows}, {"handle", hand_over(std::move(trial))}};
  });
}

/// Hashes of the last slice's gradients.
extern "C" char* holdfast_digest_trial_rows(const char* text) {
  return answer(text, [](const Json& arguments) {
    SliceRows& rows = handle_in<TrialRows>(arguments.at("handle")).rows;
    rows.rethrow_failure();
    Json hashes = Json::array();
    for (const RowSums& sums : rows.gradients()) {
      hashes.push_back(hash_bytes(std::as_bytes(std::span(sums.ids))));
      hashes.push_back(hash_bytes(std::as_bytes(std::span(sums.values))));
    }
    return hashes;
  });
}

}  // namespace holdfast
