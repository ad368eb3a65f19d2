// How the dense and the sparse matmul cut up and fetch their factors. Highway compiles a source
// once for each instruction set, and this guard lets the header in once each time.
#if defined(HOLDFAST_COMPUTE_CPU_FACTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HOLDFAST_COMPUTE_CPU_FACTOR_INL_H
#undef HOLDFAST_COMPUTE_CPU_FACTOR_INL_H
#else
#define HOLDFAST_COMPUTE_CPU_FACTOR_INL_H
#endif

#include <memory>
#include <vector>

#include "compute/cpu/factor.h"
#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {

inline constexpr std::size_t kLanes = hn::MaxLanes(Floats());
inline constexpr std::size_t kLineFloats = 16;

/// Cuts `total` into parts of at most `most`. They are multiples of `unit` but for the last, and as
/// equal as that allows.
class Parts {
 public:
  Parts(std::size_t total, std::size_t most, std::size_t unit)
      : total_(total),
        unit_(unit),
        units_(hwy::DivCeil(total, unit)),
        size_(hwy::DivCeil(units_, std::max<std::size_t>(most / unit, 1))) {}

  std::size_t size() const { return size_; }
  Stretch operator[](std::size_t part) const { return {edge(part), edge(part + 1) - edge(part)}; }

 private:
  std::size_t edge(std::size_t part) const {
    return std::min(total_, units_ * part / size_ * unit_);
  }

  std::size_t total_;
  std::size_t unit_;
  std::size_t units_;
  std::size_t size_;
};

HWY_INLINE void copy_rows(const float* from, std::size_t from_stride, std::size_t rows,
                          std::size_t columns, float* to, std::size_t to_stride) {
  for (std::size_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_piece(columns, [=](auto tag, std::size_t index) HWY_ATTR {
      hn::StoreU(hn::LoadU(tag, from + index), tag, to + index);
    });
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Four floats from every fourth row, for as many rows as the vector has room.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_fours(Tag tag, const float* from, std::size_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_fours(half, from + (hn::MaxLanes(half) * stride), stride),
                       load_fours(half, from, stride));
  }
}

/// Transposes as many rows as the tag has lanes. There are at least four columns.
template <class Tag>
HWY_INLINE void turn_band(Tag tag, const float* from, std::size_t from_stride, std::size_t columns,
                          float* to, std::size_t to_stride) {
  for (std::size_t next = 0; next < columns; next += 4) {
    const std::size_t column = std::min(next, columns - 4);
    const auto a = load_fours(tag, from + column, from_stride);
    const auto b = load_fours(tag, from + column + from_stride, from_stride);
    const auto c = load_fours(tag, from + column + (2 * from_stride), from_stride);
    const auto d = load_fours(tag, from + column + (3 * from_stride), from_stride);
    const auto ac_low = hn::InterleaveLower(tag, a, c);
    const auto ac_high = hn::InterleaveUpper(tag, a, c);
    const auto bd_low = hn::InterleaveLower(tag, b, d);
    const auto bd_high = hn::InterleaveUpper(tag, b, d);
    float* out = to + (column * to_stride);
    hn::StoreU(hn::InterleaveLower(tag, ac_low, bd_low), tag, out);
    hn::StoreU(hn::InterleaveUpper(tag, ac_low, bd_low), tag, out + to_stride);
    hn::StoreU(hn::InterleaveLower(tag, ac_high, bd_high), tag, out + (2 * to_stride));
    hn::StoreU(hn::InterleaveUpper(tag, ac_high, bd_high), tag, out + (3 * to_stride));
  }
}
#endif

/// Copies rows transposed: row i of `from` becomes column i of `to`.
inline void turn_rows(const float* from, std::size_t from_stride, std::size_t rows,
                      std::size_t columns, float* to, std::size_t to_stride) {
  std::size_t row = 0;
#if HWY_TARGET != HWY_SCALAR
  const auto turn_bands = [&](auto tag) HWY_ATTR {
    for (; row + hn::Lanes(tag) <= rows && columns >= 4; row += hn::Lanes(tag))
      turn_band(tag, from + (row * from_stride), from_stride, columns, to + row, to_stride);
  };
  if constexpr (HWY_ARCH_X86) turn_bands(Floats());
  turn_bands(hn::FixedTag<float, 4>());
#endif
  for (; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; ++column) {
      to[(column * to_stride) + row] = from[(row * from_stride) + column];
    }
  }
}

/// Copies a part of `factor` to rows that are `stride` apart, and pads them to whole vectors.
inline void fetch(const Factor& factor, Stretch rows, Stretch columns, float* to,
                  std::size_t stride) {
  for (std::size_t row = 0; row < rows.count && columns.count % kLanes != 0; ++row) {
    hn::StoreU(zeros(), Floats(), to + (row * stride) + (columns.count / kLanes * kLanes));
  }
  const float* from = factor.at(rows.first, columns.first);
  if (factor.is_turned)
    return turn_rows(from, factor.stride, columns.count, rows.count, to, stride);
  copy_rows(from, factor.stride, rows.count, columns.count, to, stride);
}

/// Asks for the lines of a part of a matrix, a few at a time. Weights come from another core and
/// gradients go to one, in runs too short for the processor's own prefetcher.
class Lookahead {
 public:
  Lookahead() = default;
  template <class Float>
  Lookahead(const Oriented<Float>& matrix, Stretch rows, Stretch columns, std::size_t calls)
      : run_(matrix.at(rows.first, columns.first)),
        stride_(matrix.stride),
        runs_(matrix.is_turned ? columns.count : rows.count),
        length_(matrix.is_turned ? rows.count : columns.count),
        lines_per_call_(hwy::DivCeil(runs_ * hwy::DivCeil(length_, kLineFloats), calls)) {}

  HWY_INLINE void ask() {
    for (std::size_t line = 0; line < lines_per_call_ && runs_ > 0; ++line) {
      __builtin_prefetch(run_ + done_, 0, 2);
      done_ += kLineFloats;
      if (done_ < length_) continue;
      done_ = 0;
      if (--runs_ > 0) run_ += stride_;
    }
  }

 private:
  const float* run_ = nullptr;
  std::size_t stride_ = 0;
  std::size_t runs_ = 0;
  std::size_t length_ = 0;
  std::size_t lines_per_call_ = 0;
  std::size_t done_ = 0;
};

/// Grows `memory` until it has `floats` that begin with a cache line.
inline float* aligned_room(std::vector<float>& memory, std::size_t floats) {
  memory.resize(std::max(memory.size(), floats + kLineFloats));
  void* start = memory.data();
  std::size_t bytes = memory.size() * sizeof(float);
  return static_cast<float*>(
      std::align(kLineFloats * sizeof(float), floats * sizeof(float), start, bytes));
}

}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
