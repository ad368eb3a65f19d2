#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "compute/device.h"

// What the dense and the sparse matmul share.

namespace holdfast {

struct Stretch {
  std::size_t first = 0;
  std::size_t count = 0;

  std::size_t end() const { return first + count; }
};

/// A view of a matrix in row order, or of the transpose of one.
template <class Float>
struct Oriented {
  Oriented(MatrixView<Float> matrix, bool is_turned)
      : start(matrix.values().data()),
        stride(matrix.columns()),
        rows(is_turned ? matrix.columns() : matrix.rows()),
        columns(is_turned ? matrix.rows() : matrix.columns()),
        is_turned(is_turned) {}

  Float* at(std::size_t row, std::size_t column) const {
    return is_turned ? start + (column * stride) + row : start + (row * stride) + column;
  }

  auto operator<=>(const Oriented&) const = default;

  Float* start;
  std::size_t stride;
  std::size_t rows;
  std::size_t columns;
  bool is_turned;
};
using Factor = Oriented<const float>;

/// What happens to each sum on its way out of the registers, in this order.
struct Epilogue {
  /// Empty, or as long as a row.
  std::span<const float> bias;
  bool rectifies = false;
  std::optional<DropoutMask> dropout;
};

}  // namespace holdfast
