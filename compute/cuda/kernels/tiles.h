#pragma once

#include <array>

#include "compute/cuda/kernels/windows.h"

// The two ends of Winograd's convolution. Between them a tensor is kTilePoints matrices, each with
// a row for every tile and a column for every channel.

namespace holdfast {

/// A tile of 6 by 6 pixels gives 4 by 4 results.
inline constexpr GpuIndex kTileSide = 6;
inline constexpr GpuIndex kTileStride = 4;
inline constexpr GpuIndex kTilePoints = kTileSide * kTileSide;

using Tile = std::array<std::array<float, kTileSide>, kTileSide>;

/// Calls `body` with each row and column as constants, so that tiles stay in registers.
template <class Body>
HOLDFAST_ANYWHERE void for_tile(const Body& body) {
  const auto for_side = [](const auto& each) {
    for_elements(each);
    each(4U);
    each(5U);
  };
  for_side([&](GpuIndex row) { for_side([&](GpuIndex column) { body(row, column); }); });
}

/// by · tileᵀ. Twice over, that transforms both axes.
HOLDFAST_ANYWHERE inline Tile half_transformed(const Tile& by, const Tile& tile) {
  Tile result{};
  for_tile([&](GpuIndex row, GpuIndex column) {
    for (GpuIndex i = 0; i < kTileSide; ++i) {
      result[row][column] = fmaf(by[row][i], tile[column][i], result[row][column]);
    }
  });
  return result;
}

/// Squares of `side` pixels, one every kTileStride, from `top` and `left` pixels outside each
/// image.
struct Tiling {
  PixelGrid images;
  /// The grid of tiles, with the images' channels.
  PixelGrid tiles;
  GpuIndex side;
  GpuIndex top;
  GpuIndex left;

  /// Calls `body(row, column, index)` for the pixels of a tile's channel that lie in the image.
  template <class Body>
  HOLDFAST_ANYWHERE void visit(PixelPlace tile, const Body& body) const {
    for_tile([&](GpuIndex row, GpuIndex column) {
      const GpuIndex down = (tile.row * kTileStride) + row - top;
      const GpuIndex across = (tile.column * kTileStride) + column - left;
      if (row < side && column < side && down < images.height && across < images.width) {
        body(row, column, images.index(tile.image, down, across, tile.channel));
      }
    });
  }
};

/// Each index is a channel of a tile, as in FromPointsKernel. There are `count` of them.
struct ToPointsKernel {
  Tiling tiling;
  Tile transform;
  GpuIndex count;
  const float* images;
  float* points;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    Tile tile{};
    tiling.visit(tiling.tiles.place(i), [&](GpuIndex row, GpuIndex column, GpuIndex at) {
      tile[row][column] = images[at];
    });
    tile = half_transformed(transform, half_transformed(transform, tile));
    for_tile([&](GpuIndex row, GpuIndex column) {
      points[(((row * kTileSide) + column) * count) + i] = tile[row][column];
    });
  }
};

struct FromPointsKernel {
  Tiling tiling;
  Tile transform;
  GpuIndex count;
  /// Each point has so many matrices in a row, which are added.
  GpuIndex parts;
  const float* points;
  /// May be null.
  const float* bias;
  float* images;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    Tile tile{};
    for (GpuIndex part = 0; part < parts; ++part) {
      for_tile([&](GpuIndex row, GpuIndex column) {
        tile[row][column] += points[(((((row * kTileSide) + column) * parts) + part) * count) + i];
      });
    }
    tile = half_transformed(transform, half_transformed(transform, tile));
    const PixelPlace place = tiling.tiles.place(i);
    const float shift = bias != nullptr ? bias[place.channel] : 0;
    tiling.visit(place, [&](GpuIndex row, GpuIndex column, GpuIndex at) {
      images[at] = tile[row][column] + shift;
    });
  }
};

}  // namespace holdfast
