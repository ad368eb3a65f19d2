#pragma once

#include <concepts>
#include <cstddef>
#include <span>

#include "core/base/error.h"

namespace holdfast {

/// A view of somebody else's floats as rows, with no gaps between them.
template <class Float>
class MatrixView {
 public:
  MatrixView(std::span<Float> values, std::size_t columns) : values_(values), columns_(columns) {
    expect(columns > 0 && values.size() % columns == 0, "a matrix has whole rows");
  }

  /// Whatever may be written may be read.
  template <class Other>
    requires std::same_as<Float, const Other>
  MatrixView(MatrixView<Other> other)  // NOLINT(google-explicit-constructor)
      : values_(other.values()), columns_(other.columns()) {}

  std::span<Float> values() const { return values_; }
  std::size_t rows() const { return values_.size() / columns_; }
  std::size_t columns() const { return columns_; }
  std::span<Float> row(std::size_t index) const {
    return values_.subspan(index * columns_, columns_);
  }

 private:
  std::span<Float> values_;
  std::size_t columns_;
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

inline bool same_shape(ConstMatrix a, ConstMatrix b) {
  return a.columns() == b.columns() && a.values().size() == b.values().size();
}

}  // namespace holdfast
