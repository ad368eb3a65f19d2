#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/rows.h"

namespace holdfast {

/// What a record holds for a passthrough feature.
struct Cell {
  /// `json` is a number, or a list of numbers or texts.
  enum class Type : std::uint8_t { missing, text, json };

  Type type = Type::missing;
  std::string value;
};

/// One feature's prepared values, example after example. A feature fills those that suit its type.
struct Column {
  /// Of numbers and images. Sequences follow one another without padding. Of ids: the weight of
  /// each, or none if all weigh 1.
  std::vector<float> numbers;
  /// Of sequences: the steps of each. Of ids: how many there are in each field of each example.
  std::vector<std::uint32_t> lengths;
  std::vector<RowId> ids;
  std::vector<std::int32_t> classes;
  std::vector<Cell> cells;
};

/// Records that were read, and gave no example.
struct Omissions {
  /// By a feature's `on_missing`.
  std::uint64_t missing = 0;
  /// By `data.max_bad_records`.
  std::uint64_t damaged = 0;

  std::uint64_t total() const { return missing + damaged; }
  Omissions& operator+=(const Omissions& other) {
    missing += other.missing;
    damaged += other.damaged;
    return *this;
  }
};

/// Examples ready for a model. A batch is filled again and again, so that its memory is reused.
struct Batch {
  std::size_t size = 0;
  /// In the order of the job's features.
  std::vector<Column> columns;

  Omissions omitted;
  /// For each omitted record, how many of the examples came before it.
  std::vector<std::uint32_t> gaps;
  /// Names the last damaged record, and what is wrong with it.
  std::string damage;
};

}  // namespace holdfast
