#pragma once

#include <array>
#include <cstdint>

#include "compute/cuda/kernels/common.h"

// A thread that moves 16 bytes at once keeps enough of them under way to use all of the memory's
// speed, and one that moves 4 does not.

namespace holdfast {

inline constexpr GpuIndex kQuadSize = 4;

template <class Value>
struct alignas(kQuadSize * sizeof(Value)) QuadOf : std::array<Value, kQuadSize> {};
using Quad = QuadOf<float>;

/// Calls `body` with 0 to 3 as constants, so that quads stay in registers.
template <class Body>
HOLDFAST_ANYWHERE void for_lanes(const Body& body) {
  body(0U);
  body(1U);
  body(2U);
  body(3U);
}

/// Of `function(lane)`.
template <class Function>
HOLDFAST_ANYWHERE Quad quad_of(const Function& function) {
  return {{function(0U), function(1U), function(2U), function(3U)}};
}

/// Four neighbouring indices, or fewer at the end of a run. Any alignment will do, and gives the
/// same values.
struct QuadPlace {
  GpuIndex first;
  GpuIndex count;

  /// The `number`th of a run of `size`.
  HOLDFAST_ANYWHERE static QuadPlace of(GpuIndex number, GpuIndex size) {
    const GpuIndex first = number * kQuadSize;
    return {first, size - first < kQuadSize ? size - first : kQuadSize};
  }
  HOLDFAST_ANYWHERE static constexpr GpuIndex in(GpuIndex size) {
    return (size + kQuadSize - 1) / kQuadSize;
  }

  HOLDFAST_ANYWHERE QuadPlace after(GpuIndex offset) const { return {offset + first, count}; }

  /// Lanes beyond the end are zero.
  template <class Value>
  HOLDFAST_ANYWHERE QuadOf<Value> load(const Value* values) const {
    if (is_whole(values)) return *reinterpret_cast<const QuadOf<Value>*>(values + first);
    QuadOf<Value> quad;
    for_lanes([&](GpuIndex lane) { quad[lane] = lane < count ? values[first + lane] : Value{}; });
    return quad;
  }
  template <class Value>
  HOLDFAST_ANYWHERE void store(const QuadOf<Value>& quad, Value* values) const {
    if (is_whole(values)) {
      *reinterpret_cast<QuadOf<Value>*>(values + first) = quad;
      return;
    }
    for_lanes([&](GpuIndex lane) {
      if (lane < count) values[first + lane] = quad[lane];
    });
  }

  /// Of a matrix with so many `columns`: for each index, the value of its column in `row`.
  HOLDFAST_ANYWHERE Quad load_by_column(const float* row, GpuIndex columns) const {
    if (columns % kQuadSize == 0) return QuadPlace{first % columns, kQuadSize}.load(row);
    return quad_of([&](GpuIndex lane) { return row[(first + lane) % columns]; });
  }

  HOLDFAST_ANYWHERE Quad load(GpuNumbers numbers) const {
    if (numbers.type == FactorType::fp32) return load(static_cast<const float*>(numbers.data));
    const auto halves = load(static_cast<const BrainFloat*>(numbers.data));
    return quad_of([&](GpuIndex lane) { return to_float(halves[lane]); });
  }
  HOLDFAST_ANYWHERE void store(const Quad& quad, GpuNumbers numbers) const {
    if (numbers.type == FactorType::fp32) return store(quad, static_cast<float*>(numbers.data));
    QuadOf<BrainFloat> halves;
    for_lanes([&](GpuIndex lane) { halves[lane] = to_brain_float(quad[lane]); });
    store(halves, static_cast<BrainFloat*>(numbers.data));
  }

 private:
  template <class Value>
  HOLDFAST_ANYWHERE bool is_whole(const Value* values) const {
    return count == kQuadSize &&
           reinterpret_cast<std::uintptr_t>(values + first) % sizeof(QuadOf<Value>) == 0;
  }
};

}  // namespace holdfast
