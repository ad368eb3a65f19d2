#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "data/formats/table_tally.h"

// Tells a row of totals from an example, by the numbers above it.

namespace holdfast {

enum class LastRow : std::uint8_t { example, totals, doubtful };

/// Whether the row is called Total or the like, in English.
bool is_labelled_total(std::span<const std::string_view> cells);

/// Whether the row is large enough to hold the sums of a table, of which `above` has some rows.
bool may_be_totals(std::span<const std::string_view> cells, const TableTally& above);

/// Unless `above` is whole, the sums are estimated for a table of `bytes`.
LastRow judge_by_sums(std::span<const std::string_view> cells, const TableTally& above,
                      std::uint64_t bytes);

}  // namespace holdfast
