#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/pages.h"

namespace holdfast {

/// Rows of one length, which never move. A released row is the next to be taken.
class RowPool {
 public:
  enum class Number : std::uint32_t {};
  static constexpr std::size_t kMostRows = std::size_t{1} << 31U;

  explicit RowPool(std::size_t stride);

  std::span<float> operator[](Number row) const {
    const auto number = static_cast<std::size_t>(row);
    const std::size_t within = number & ((std::size_t{1} << chunk_bits_) - 1);
    return {chunks_[number >> chunk_bits_].as<float>() + (within * stride_), stride_};
  }

  /// A row with whatever it last held. Throws Error if the memory cannot be had.
  Number take();
  void release(Number row);

  std::size_t stride() const { return stride_; }
  std::size_t in_use() const { return made_ - released_; }
  std::size_t bytes() const { return made_ * stride_ * sizeof(float); }

 private:
  std::size_t stride_;
  /// A chunk has 2 to the power of this many rows.
  unsigned chunk_bits_;
  std::vector<Pages> chunks_;
  std::size_t made_ = 0;
  std::size_t released_ = 0;
  /// Each released row begins with the number of the one released before it.
  Number last_released_{};
};

}  // namespace holdfast
