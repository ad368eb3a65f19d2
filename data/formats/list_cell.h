#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/record.h"

namespace holdfast {

/// A list that was printed into one cell of a table.
struct ListCell {
  /// Of all its levels, in order and without quotes or escapes. A null is empty.
  std::vector<std::string> items;
  /// For a list of lists, how many items there are up to the end of each.
  std::vector<std::uint32_t> step_ends;
  /// For a list of lists, how many items the first of the innermost has.
  std::size_t innermost = 0;
  /// NumPy has printed "..." in place of most items.
  bool is_abridged = false;
  /// Its lists differ in length or depth. An empty step does not count.
  bool is_ragged = false;
};

/// Reads a list of numbers or quoted texts as Python, JSON and NumPy write it: `['a', 'b']`,
/// `["a","b"]`, `[1 2]`. Where a list `is_expected`, it may also have braces or bare words, as
/// PostgreSQL's `{a,b}` and Spark's `[a, b]`. Nothing for any other text, such as `[deleted]`.
std::optional<ListCell> parse_list_cell(std::string_view cell, bool is_expected);

/// Gives `field` the numbers of a list, in place of all that it held. False, with `field` in any
/// state, unless `cell` is a whole list of numbers that is nested as the key wants.
bool read_number_list(std::string_view cell, const Key& key, Field& field);

}  // namespace holdfast
