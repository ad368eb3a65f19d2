#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "core/base/ids.h"
#include "core/base/rows.h"
#include "core/job/job.h"

// The types that tables, their checkpoints and their followers' copies share.

namespace holdfast {

/// Ids from `first` to `last`, both included.
struct IdRange {
  RowId first = 0;
  RowId last = std::numeric_limits<RowId>::max();

  /// A shard's even share of all ids, in every table.
  static IdRange of(ShardId shard, std::size_t shards) {
    const auto edge = [&](std::size_t index) {
      return static_cast<RowId>((__uint128_t{index} << 64U) / shards);
    };
    return {.first = edge(index_of(shard)), .last = edge(index_of(shard) + 1) - 1};
  }

  bool contains(RowId id) const { return first <= id && id <= last; }
  bool overlaps(IdRange other) const { return first <= other.last && other.first <= last; }
  /// The run of the rising `ids` that lies in this range.
  std::span<const RowId> within(std::span<const RowId> ids) const {
    return {std::ranges::lower_bound(ids, first), std::ranges::upper_bound(ids, last)};
  }
};

/// A version's last 32 bits. Ages are taken modulo 2^32, which is exact for anything that expires,
/// and at worst has a row saved that had not changed.
using Stamp = std::uint32_t;

constexpr Stamp stamp_of(Step version) { return static_cast<Stamp>(version); }
constexpr Step age_at(Step version, Stamp seen) { return Stamp{stamp_of(version) - seen}; }

/// Expiry is a function of the version, so that nobody has to record it, or to agree on when the
/// memory is taken back.
inline bool has_expired(const RowPolicy& policy, Step version, Stamp seen) {
  return policy.expire_after_steps && age_at(version, seen) >= *policy.expire_after_steps;
}

/// What a table knows of an id, besides its row. Row files hold it as it is.
struct RowHead {
  RowId id = 0;
  /// The last version that an example with this id went into.
  Stamp seen = 0;
  /// The id's count towards `min_count`; 0 once it has a row.
  std::uint32_t occurrences = 0;

  bool has_row() const { return occurrences == 0; }
};
static_assert(sizeof(RowHead) == 16);

/// A stretch of a table.
struct RowRun {
  /// By rising id.
  std::vector<RowHead> heads;
  /// For each head that has a row: the weights, then the optimizer's state.
  std::vector<float> values;

  void add(const RowHead& head, std::span<const float> row) {
    heads.push_back(head);
    values.insert(values.end(), row.begin(), row.end());
  }
  void clear() {
    heads.clear();
    values.clear();
  }
  std::size_t bytes() const {
    return std::span(heads).size_bytes() + std::span(values).size_bytes();
  }

  /// Calls `visit(head, row)` for each head. A row has `stride` floats, or none.
  template <class Visit>
  void for_each(std::size_t stride, const Visit& visit) const {
    std::span<const float> rest = values;
    for (const RowHead& head : heads) {
      const std::size_t count = head.has_row() ? stride : 0;
      visit(head, rest.first(count));
      rest = rest.subspan(count);
    }
  }
};

/// The weights of some rows.
struct RowSet {
  /// Distinct and rising.
  std::vector<RowId> ids;
  std::vector<float> values;

  /// Copies the set's rows for the rising ids `wanted` to their places in `rows`. Rows that the set
  /// lacks are left as they are.
  void overlay(std::span<const RowId> wanted, std::span<float> rows) const {
    if (wanted.empty()) return;
    const std::size_t width = rows.size() / wanted.size();
    auto at = ids.begin();
    for (std::size_t place = 0; place < wanted.size(); ++place) {
      at = std::lower_bound(at, ids.end(), wanted[place]);
      if (at == ids.end() || *at != wanted[place]) continue;
      const auto row = static_cast<std::size_t>(at - ids.begin());
      std::copy_n(&values[row * width], width, &rows[place * width]);
    }
  }
};

}  // namespace holdfast
