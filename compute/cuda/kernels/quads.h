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
HOLDFAST_ANYWHERE void for_elements(const Body& body) {
  body(0U);
  body(1U);
  body(2U);
  body(3U);
}

/// The quad of `function(0)` to `function(3)`.
template <class Function>
HOLDFAST_ANYWHERE Quad quad_of(const Function& function) {
  return {{function(0U), function(1U), function(2U), function(3U)}};
}

/// Four neighbouring indices, or fewer at the end of a run. Any alignment will do, and gives the
/// same values.
struct QuadPlace {
  GpuIndex first;
  GpuIndex count;

  /// Quad `number` of a run of `size` values.
  HOLDFAST_ANYWHERE static QuadPlace of(GpuIndex number, GpuIndex size) {
    const GpuIndex first = number * kQuadSize;
    return {first, size - first < kQuadSize ? size - first : kQuadSize};
  }
  HOLDFAST_ANYWHERE static constexpr GpuIndex in(GpuIndex size) {
    return (size + kQuadSize - 1) / kQuadSize;
  }

  HOLDFAST_ANYWHERE QuadPlace after(GpuIndex offset) const { return {offset + first, count}; }

  /// Elements beyond the end are zero.
  template <class Value>
  HOLDFAST_ANYWHERE QuadOf<Value> load(const Value* values) const {
    if (is_whole(values)) return *reinterpret_cast<const QuadOf<Value>*>(values + first);
    QuadOf<Value> quad;
    for_elements([&](GpuIndex element) {
      quad[element] = element < count ? values[first + element] : Value{};
    });
    return quad;
  }
  template <class Value>
  HOLDFAST_ANYWHERE void store(const QuadOf<Value>& quad, Value* values) const {
    if (is_whole(values)) {
      *reinterpret_cast<QuadOf<Value>*>(values + first) = quad;
      return;
    }
    for_elements([&](GpuIndex element) {
      if (element < count) values[first + element] = quad[element];
    });
  }

  /// For each of the four indices into a matrix with so many `columns`, the value of its column in
  /// `row`.
  HOLDFAST_ANYWHERE Quad load_by_column(const float* row, GpuIndex columns) const {
    if (columns % kQuadSize == 0) return QuadPlace{first % columns, kQuadSize}.load(row);
    return quad_of([&](GpuIndex element) { return row[(first + element) % columns]; });
  }

  HOLDFAST_ANYWHERE Quad load(GpuNumbers numbers) const {
    if (numbers.type == FactorType::fp32) return load(static_cast<const float*>(numbers.data));
    const auto halves = load(static_cast<const BrainFloat*>(numbers.data));
    return quad_of([&](GpuIndex element) { return to_float(halves[element]); });
  }
  HOLDFAST_ANYWHERE void store(const Quad& quad, GpuNumbers numbers) const {
    if (numbers.type == FactorType::fp32) return store(quad, static_cast<float*>(numbers.data));
    QuadOf<BrainFloat> halves;
    for_elements([&](GpuIndex element) { halves[element] = to_brain_float(quad[element]); });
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
