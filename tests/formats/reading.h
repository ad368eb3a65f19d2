#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/formats/format.h"

namespace holdfast {

/// A file in memory.
DataFile file_of(std::string bytes, std::string key = "", std::string path = "/data/sample");

inline Key number_key(std::string name) { return {std::move(name), Key::Use::number}; }
inline Key category_key(std::string name) { return {std::move(name), Key::Use::category}; }

/// A line for each record, such as "1.5|red|-|3:1 7:2", in which "-" is an absent field; and for
/// each damage, such as "line 3: it has 2 cells, not 3".
using Transcript = std::vector<std::string>;

/// Reads the file as `blocks` blocks, or as one if it cannot be split.
Transcript read_all(const RecordFile& file, const std::vector<Key>& keys, std::uint64_t blocks = 1);
Transcript read_all(std::string bytes, const std::vector<Key>& keys, const TableSpec& table = {},
                    std::uint64_t blocks = 1);

/// The message with which reading is refused; empty if it is not.
std::string refusal_of(std::string bytes, const std::vector<Key>& keys, const TableSpec& table = {},
                       std::uint64_t blocks = 1);

}  // namespace holdfast
