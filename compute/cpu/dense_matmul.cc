#include "compute/cpu/dense_matmul.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/dense_matmul.cc"
#include <hwy/foreach_target.h>

#include "compute/cpu/factor_inl.h"
#include "core/math/dropout_inl.h"

// A tile of the product stays in registers while it takes a block's terms. The right factor is
// packed into panels as wide as a tile, and the left one is read where it lies.

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// With six rows, these fill 24 of AVX-512's 32 registers, or 12 of the 16 that others have.
constexpr std::size_t kTileVectors = kLanes == 16 ? 4 : 2;
constexpr std::size_t kPanelWidth = kTileVectors * kLanes;
/// Deep enough that loading and storing a tile's sums costs a hundredth of its work.
constexpr std::size_t kMostDepth = 256;
constexpr std::size_t kTermsPerLookahead = 32;

/// One tile's share of one block.
struct Tile {
  const float* left = nullptr;
  std::size_t left_stride = 0;
  const float* panel = nullptr;
  std::size_t panel_stride = kPanelWidth;
  std::size_t depth = 0;
  /// Whole vectors of these may be read and written.
  float* sums = nullptr;
  std::size_t sums_stride = 0;
  bool is_first = false;
  bool is_last = false;

  // For the epilogue.
  const float* bias = nullptr;
  bool rectifies = false;
  std::optional<VectorDropout> dropout;
  /// The index of the first sum in the product, and how far apart rows are there.
  std::size_t index = 0;
  std::size_t product_stride = 0;

  Lookahead next_block;

  /// Stand in for the sums and the bias of a tile that ends within a vector.
  HWY_ALIGN std::array<float, kTileRows * kPanelWidth> padded_sums{};
  HWY_ALIGN std::array<float, kPanelWidth> padded_bias{};
};

template <std::size_t kRows, std::size_t kVectors>
using Sums = std::array<std::array<Vector, kVectors>, kRows>;

/// Unrolled, so that the sums stay in registers.
template <std::size_t kRows, std::size_t kVectors, class Body>
HWY_INLINE void for_each_sum(Sums<kRows, kVectors>& sums, const Body& body) {
#pragma GCC unroll 8
  for (std::size_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kVectors; ++v) body(sums[row][v], row, v * kLanes);
  }
}

template <std::size_t kRows, std::size_t kVectors>
HWY_INLINE void finish(const Tile& tile, Sums<kRows, kVectors>& sums) {
  // Adding zero turns -0 into +0, as skipping a zero term might not have.
  for_each_sum(sums, [](Vector& sum, auto...) HWY_ATTR { sum = hn::Add(sum, zeros()); });
  if (tile.bias != nullptr) {
    for_each_sum(sums, [&](Vector& sum, std::size_t /*row*/, std::size_t column) HWY_ATTR {
      sum = hn::Add(sum, hn::LoadU(Floats(), tile.bias + column));
    });
  }
  if (tile.rectifies)
    for_each_sum(sums, [](Vector& sum, auto...) HWY_ATTR { sum = positive_part(sum); });
  if (!tile.dropout) return;
  for_each_sum(sums, [&](Vector& sum, std::size_t row, std::size_t column) HWY_ATTR {
    sum = (*tile.dropout)(sum, tile.index + (row * tile.product_stride) + column);
  });
}

template <bool kIsTurned, std::size_t kRows, std::size_t kVectors>
[[gnu::flatten]] void add_terms(Tile& tile) {
  float* const place = tile.sums;
  const std::size_t stride = tile.sums_stride;
  Sums<kRows, kVectors> sums;
  if (tile.is_first) {
    for_each_sum(sums, [&](Vector& sum, std::size_t row, std::size_t column) HWY_ATTR {
      sum = zeros();
      __builtin_prefetch(place + (row * stride) + column, 1);
    });
  } else {
    for_each_sum(sums, [&](Vector& sum, std::size_t row, std::size_t column) HWY_ATTR {
      sum = hn::LoadU(Floats(), place + (row * stride) + column);
    });
  }

  const std::size_t row_step = kIsTurned ? 1 : tile.left_stride;
  const std::size_t term_step = kIsTurned ? tile.left_stride : 1;
  const std::size_t panel_stride = tile.panel_stride;
  const float* left = tile.left;
  const float* panel = tile.panel;
  for (std::size_t rest = tile.depth; rest > 0;) {
    tile.next_block.ask();
    const std::size_t terms = std::min(rest, kTermsPerLookahead);
    rest -= terms;
    for (std::size_t term = 0; term < terms; ++term, left += term_step, panel += panel_stride) {
      for_each_sum(sums, [&](Vector& sum, std::size_t row, std::size_t column) HWY_ATTR {
        sum = hn::MulAdd(splat(left[row * row_step]), hn::LoadU(Floats(), panel + column), sum);
      });
    }
  }

  if (tile.is_last) finish(tile, sums);
  for_each_sum(sums, [&](Vector& sum, std::size_t row, std::size_t column)
                         HWY_ATTR { hn::StoreU(sum, Floats(), place + (row * stride) + column); });
}

/// Finds the kernel for a tile's size.
template <bool kIsTurned, std::size_t kRows = kTileRows, std::size_t kVectors = kTileVectors>
HWY_INLINE void add_tile(Tile& tile, std::size_t rows, std::size_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return add_tile<kIsTurned, kRows - 1, kVectors>(tile, rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return add_tile<kIsTurned, kRows, kVectors - 1>(tile, rows, vectors);
  }
  add_terms<kIsTurned, kRows, kVectors>(tile);
}

/// Some rows and columns of the right factor.
struct Block {
  Stretch depth;
  Stretch columns;

  std::size_t floats() const { return depth.count * hwy::RoundUpTo(columns.count, kPanelWidth); }
  Stretch panel(std::size_t done) const {
    return {columns.first + done, std::min(kPanelWidth, columns.count - done)};
  }
};

void pack(const Factor& right, const Block& block, float* panels) {
  // Either way the factor is read nearly in the order of its memory.
  const std::size_t at_once = right.is_turned ? block.depth.count : 4;
  for (std::size_t row = 0; row < block.depth.count; row += at_once) {
    const Stretch rows{block.depth.first + row, std::min(at_once, block.depth.count - row)};
    for (std::size_t done = 0; done < block.columns.count; done += kPanelWidth) {
      fetch(right, rows, block.panel(done),
            panels + (done * block.depth.count) + (row * kPanelWidth), kPanelWidth);
    }
  }
}

void multiply_tile(const DenseProduct& work, Stretch rows, Stretch columns, Tile& tile) {
  const std::size_t stride = work.product.columns();
  tile.index = (rows.first * stride) + columns.first;
  float* const place = work.product.values().data() + tile.index;
  const float* const bias =
      work.epilogue.bias.empty() ? nullptr : &work.epilogue.bias[columns.first];
  const auto add = [&](float* sums, std::size_t sums_stride, const float* own_bias) HWY_ATTR {
    tile.sums = sums;
    tile.sums_stride = sums_stride;
    tile.bias = own_bias;
    const std::size_t vectors = hwy::DivCeil(columns.count, kLanes);
    (work.left.is_turned ? add_tile<true> : add_tile<false>)(tile, rows.count, vectors);
  };
  if (columns.count % kLanes == 0) return add(place, stride, bias);

  float* const padded = tile.padded_sums.data();
  if (bias != nullptr) copy_rows(bias, 0, 1, columns.count, tile.padded_bias.data(), 0);
  if (!tile.is_first) copy_rows(place, stride, rows.count, columns.count, padded, kPanelWidth);
  add(padded, kPanelWidth, bias != nullptr ? tile.padded_bias.data() : nullptr);
  copy_rows(padded, kPanelWidth, rows.count, columns.count, place, stride);
}

/// Without `panels`, it reads the right factor where it lies.
void multiply_block(const DenseProduct& work, const Block& block, const float* panels, Tile& tile) {
  tile.depth = block.depth.count;
  tile.is_first = block.depth.first == 0;
  tile.is_last = block.depth.end() == work.right.rows;
  tile.panel_stride = panels != nullptr ? kPanelWidth : work.right.stride;
  for (std::size_t row = work.rows.first; row < work.rows.end(); row += kTileRows) {
    tile.left = work.left.at(row, block.depth.first);
    for (std::size_t done = 0; done < block.columns.count; done += kPanelWidth) {
      const Stretch columns = block.panel(done);
      tile.panel = panels != nullptr ? panels + (done * block.depth.count)
                                     : work.right.at(block.depth.first, columns.first);
      multiply_tile(work, {row, std::min(kTileRows, work.rows.end() - row)}, columns, tile);
    }
  }
}

void multiply_blocks(const DenseProduct& work, Panels& panels) {
  const Parts depths(work.right.rows, kMostDepth, kLineFloats);
  const Parts widths(work.columns.count, work.block_floats / depths[0].count, kPanelWidth);
  const std::size_t blocks = depths.size() * widths.size();
  const auto block_at = [&](std::size_t number) {
    const Stretch columns = widths[number / depths.size()];
    return Block{depths[number % depths.size()],
                 {work.columns.first + columns.first, columns.count}};
  };
  const bool passes = panels.use == Panels::Use::passing;
  // One row of tiles would read each panel only once.
  const bool reads_in_place = passes && work.rows.count <= kTileRows && !work.right.is_turned &&
                              work.columns.count % kLanes == 0;
  float* kept =
      passes ? nullptr
             : aligned_room(panels.memory, Block{{0, work.right.rows}, work.columns}.floats());

  Tile tile{.left_stride = work.left.stride,
            .rectifies = work.epilogue.rectifies,
            .product_stride = work.product.columns()};
  if (const auto& mask = work.epilogue.dropout) tile.dropout.emplace(mask->rate, mask->key);
  for (std::size_t number = 0; number < blocks; ++number) {
    const Block block = block_at(number);
    float* place = kept;
    if (passes && !reads_in_place) place = aligned_room(panels.memory, block.floats());
    tile.next_block = {};
    if (panels.use != Panels::Use::packed && !reads_in_place) {
      pack(work.right, block, place);
      if (number + 1 < blocks) {
        const Block next = block_at(number + 1);
        const std::size_t calls = hwy::DivCeil(work.rows.count, kTileRows) *
                                  hwy::DivCeil(block.columns.count, kPanelWidth) *
                                  hwy::DivCeil(block.depth.count, kTermsPerLookahead);
        tile.next_block = Lookahead(work.right, next.depth, next.columns, calls);
      }
    }
    multiply_block(work, block, place, tile);
    if (!passes) kept += block.floats();
  }
  if (!passes) panels.use = Panels::Use::packed;
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(multiply_blocks);

void multiply_dense(const DenseProduct& work, Panels& panels) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(work, panels);
}

}  // namespace holdfast
#endif
