#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compute/cpu/factor.h"

namespace holdfast {

/// The right factor's panels, in the order in which the kernel reads them. What they hold depends
/// on the factor, the columns and `block_floats` alone.
struct Panels {
  enum class Use : std::uint8_t {
    /// They have one block at a time, which stays in the second-level cache.
    passing,
    /// They are to get all blocks, and are then `packed`.
    keeping,
    packed
  };

  Use use = Use::passing;
  std::vector<float> memory;
};

/// A part of left·right.
struct DenseProduct {
  Factor left;
  Factor right;
  Matrix product;
  Stretch rows;
  Stretch columns;
  Epilogue epilogue;
  /// How much of the right factor to work on at a time. It changes no result.
  std::size_t block_floats = 0;
};

/// Parts that begin at multiples of these waste no work.
inline constexpr std::size_t kTileRows = 6;
inline constexpr std::size_t kTileColumns = 64;

/// Each sum takes its terms in order, with one rounding each, and is never -0. So its bytes depend
/// on no shape, block, thread or width of vectors, provided that the processor fuses multiply-adds.
/// The factors are not empty. Threads may multiply parts at once, each with panels of its own.
void multiply_dense(const DenseProduct& work, Panels& panels);

}  // namespace holdfast
