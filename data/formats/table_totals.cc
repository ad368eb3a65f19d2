#include "data/formats/table_totals.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace holdfast {
namespace {

/// How a cell compares with the sum of its column, from worst to best.
enum class SumMatch : std::uint8_t { differs, by_chance, likely, sure };

/// Calls `visit(number, column)` for each number but 0 that has others above it.
template <class Visit>
void for_each_total(std::span<const std::string_view> cells, const TableTally& above,
                    const Visit& visit) {
  for (std::size_t i = 0; i < std::min(cells.size(), above.columns().size()); ++i) {
    const std::optional<NumberParts> parts = number_parts(cells[i]);
    if (!parts || above.columns()[i].terms == 0) continue;
    const BothReadings number = both_readings(*parts);
    if (number[0] != 0) visit(number, above.columns()[i]);
  }
}

SumMatch match_sum(double number, double sum, double largest, std::uint64_t terms) {
  // A spreadsheet adds its numbers up before it rounds them.
  constexpr double kRounding = 2e-3;
  constexpr std::uint64_t kFewestTerms = 3;
  constexpr std::uint64_t kManyTerms = 8;
  const double error = std::abs((number / sum) - 1);
  if (error > kRounding) return SumMatch::differs;
  // Terms of both signs may well add up to one of them, but not to many digits.
  const bool has_many_digits = error < 1e-6 && std::abs(std::remainder(number, 0.5)) > 1e-6;
  if (terms < kFewestTerms || (std::abs(number) <= largest && !has_many_digits)) {
    return SumMatch::by_chance;
  }
  return terms >= kManyTerms && std::abs(number) > 2 * largest ? SumMatch::sure : SumMatch::likely;
}

SumMatch match_estimate(double number, double sum, double largest) {
  constexpr double kFarOut = 20;
  if (std::abs(number) < kFarOut * largest) return SumMatch::differs;
  return number / sum > 0.5 && number / sum < 2 ? SumMatch::sure : SumMatch::by_chance;
}

}  // namespace

bool is_labelled_total(std::span<const std::string_view> cells) {
  constexpr std::array<std::string_view, 6> kWords{"Total",       "TOTAL",  "Totals",
                                                   "Grand Total", "Total:", "Sum"};
  return std::ranges::find(kWords, cells.front()) != kWords.end();
}

bool may_be_totals(std::span<const std::string_view> cells, const TableTally& above) {
  std::size_t numbers = 0;
  std::size_t large = 0;
  bool has_large_rising = false;
  for_each_total(cells, above, [&](const BothReadings& number, const ColumnTally& column) {
    const auto is_large = [&](std::size_t i) {
      const double least = column.has_negatives ? column.largest.at(i) : 0.99 * column.sum.at(i);
      return std::abs(number.at(i)) > least;
    };
    const bool is_either_large = is_large(0) || is_large(1);
    has_large_rising = has_large_rising || (is_either_large && column.only_rises);
    if (column.only_rises) return;
    ++numbers;
    large += is_either_large ? 1 : 0;
  });
  // Any last row has the greatest row number, so that counts only if there is nothing else.
  return numbers == 0 ? has_large_rising : 5 * large >= numbers;
}

LastRow judge_by_sums(std::span<const std::string_view> cells, const TableTally& above,
                      std::uint64_t bytes) {
  const double scale = static_cast<double>(bytes) / static_cast<double>(above.bytes + 1);
  std::size_t matches = 0;
  std::size_t misses = 0;
  SumMatch best = SumMatch::differs;
  for_each_total(cells, above, [&](const BothReadings& number, const ColumnTally& column) {
    const auto under = [&](std::size_t i) {
      return above.is_whole
                 ? match_sum(number.at(i), column.sum.at(i), column.largest.at(i), column.terms)
                 : match_estimate(number.at(i), scale * column.sum.at(i), column.largest.at(i));
    };
    const SumMatch match = std::max(under(0), under(1));
    matches += match >= SumMatch::likely ? 1 : 0;
    misses += match == SumMatch::differs ? 1 : 0;
    best = std::max(best, match);
  });
  if (is_labelled_total(cells)) {
    return best == SumMatch::differs ? LastRow::doubtful : LastRow::totals;
  }
  // Such a row may also hold averages, or the next row number.
  if (best == SumMatch::sure && 4 * matches >= misses) {
    return matches > std::min<std::size_t>(misses, 1) ? LastRow::totals : LastRow::doubtful;
  }
  // A sum that is only likely may be chance, and a 0 under other numbers is no sum.
  for (std::size_t i = 0; i < std::min(cells.size(), above.columns().size()); ++i) {
    const std::optional<NumberParts> parts = number_parts(cells[i]);
    if (matches == 1 && parts && both_readings(*parts)[0] == 0 && above.columns()[i].sum.at(0) != 0)
      ++misses;
  }
  if (matches > misses) return matches >= 3 && misses == 0 ? LastRow::totals : LastRow::doubtful;
  return LastRow::example;
}

}  // namespace holdfast
