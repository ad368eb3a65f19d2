#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace holdfast {

/// One feature's prepared values, example after example. A feature fills one of the two vectors.
struct Column {
  std::vector<float> numbers;
  std::vector<std::int32_t> classes;
};

/// Examples ready for a model. A batch is filled again and again, so that its memory is reused.
struct Batch {
  std::size_t size = 0;
  /// In the order of the job's features.
  std::vector<Column> columns;
};

}  // namespace holdfast
