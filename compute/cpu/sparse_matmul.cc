#include "compute/cpu/sparse_matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/sparse_matmul.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

// A row of the product is a sum of rows of the dense factor, one for each term of the sparse factor
// that is not zero. Every multiplication thus needs a load, so the dense factor goes through the
// first-level cache in panels, and each panel serves all rows before the next is fetched.

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

using Scratch = SparseMatmul::Scratch;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

using Places = hn::RebindToSigned<Floats>;

constexpr std::size_t kLanes = hn::MaxLanes(Floats());
/// As many sums as keep the multipliers busy.
constexpr std::size_t kMostVectors = 8;
constexpr std::size_t kPanelWidth = kMostVectors * kLanes;
/// A panel takes half of the first-level cache, which the core's other thread may be sharing.
constexpr std::size_t kPanelDepth = (16 << 10) / sizeof(float) / kPanelWidth;
/// The sums of this many rows stay in the second-level cache.
constexpr std::size_t kMostRows = 1024;
/// For smaller matrices, listing and packing cost more than they save.
constexpr std::size_t kLeastExtent = 64;
/// At about this density it takes as long as oneDNN on Zen 5. On Zen 4 it would pay a little
/// longer, but one rule for all keeps their bytes alike.
constexpr double kMostDensity = 0.42;
/// Transposing one value of the result costs as much as this many terms.
constexpr double kTermsPerTurn = 48;

/// A matrix in row order, or the transpose of one.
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

  Float* start;
  std::size_t stride;
  std::size_t rows;
  std::size_t columns;
  bool is_turned;
};
using Factor = Oriented<const float>;

struct Stretch {
  std::size_t first;
  std::size_t count;
};

/// Calls `body` for each part of `total`. Parts are multiples of `unit` but for the last, and as
/// equal as that allows. Stops, with false, when `body` returns false.
template <class Body>
HWY_INLINE bool for_each_part(std::size_t total, std::size_t most, std::size_t unit,
                              const Body& body) {
  const std::size_t units = hwy::DivCeil(total, unit);
  const std::size_t parts = hwy::DivCeil(units, most / unit);
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = units * part / parts * unit;
    const std::size_t end = std::min(total, units * (part + 1) / parts * unit);
    if (!body(Stretch{first, end - first})) return false;
  }
  return true;
}

void copy_rows(const float* from, std::size_t from_stride, std::size_t rows, std::size_t columns,
               float* to, std::size_t to_stride) {
  for (std::size_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_piece(columns, [=](auto tag, std::size_t index) HWY_ATTR {
      hn::StoreU(hn::LoadU(tag, from + index), tag, to + index);
    });
  }
}

/// Copies rows transposed: row i of `from` becomes column i of `to`.
void turn_rows(const float* from, std::size_t from_stride, std::size_t rows, std::size_t columns,
               float* to, std::size_t to_stride) {
  std::size_t row = 0;
  const hn::FixedTag<float, 4> four;
  for (; row + 4 <= rows && columns >= 4; row += 4) {
    for (std::size_t next = 0; next < columns; next += 4) {
      const std::size_t column = std::min(next, columns - 4);
      const float* in = from + (row * from_stride) + column;
      const auto a = hn::LoadU(four, in);
      const auto b = hn::LoadU(four, in + from_stride);
      const auto c = hn::LoadU(four, in + (2 * from_stride));
      const auto d = hn::LoadU(four, in + (3 * from_stride));
      const auto ac_low = hn::InterleaveLower(four, a, c);
      const auto ac_high = hn::InterleaveUpper(four, a, c);
      const auto bd_low = hn::InterleaveLower(four, b, d);
      const auto bd_high = hn::InterleaveUpper(four, b, d);
      float* out = to + (column * to_stride) + row;
      hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, out);
      hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, out + to_stride);
      hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, out + (2 * to_stride));
      hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, out + (3 * to_stride));
    }
  }
  for (; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; ++column) {
      to[(column * to_stride) + row] = from[(row * from_stride) + column];
    }
  }
}

/// Copies a part of `factor` to rows that are `stride` apart, and pads them to whole vectors.
void fetch(const Factor& factor, Stretch rows, Stretch columns, float* to, std::size_t stride) {
  for (std::size_t row = 0; row < rows.count && columns.count % kLanes != 0; ++row) {
    hn::StoreU(zeros(), Floats(), to + (row * stride) + (columns.count / kLanes * kLanes));
  }
  const float* from = factor.at(rows.first, columns.first);
  if (factor.is_turned)
    return turn_rows(from, factor.stride, columns.count, rows.count, to, stride);
  copy_rows(from, factor.stride, rows.count, columns.count, to, stride);
}

HWY_INLINE auto is_term(Vector x) { return hn::Not(hn::Eq(x, zeros())); }

/// The indices of the SIMD lanes that are not zero, followed by arbitrary ones.
HWY_INLINE hn::Vec<Places> lanes_of_terms(Vector x) {
#if HWY_TARGET == HWY_AVX2
  // Highway 1.0's Compress copies its table on every call.
  static constexpr auto kLanesByMask = [] {
    std::array<std::array<std::uint8_t, kLanes>, 1U << kLanes> table{};
    for (unsigned mask = 0; mask < table.size(); ++mask) {
      std::size_t count = 0;
      for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
        table[mask][count++] = static_cast<std::uint8_t>(std::countr_zero(rest));
      }
    }
    return table;
  }();
  std::array<std::uint8_t, 8> mask{};
  hn::StoreMaskBits(Floats(), is_term(x), mask.data());
  return hn::PromoteTo(Places(),
                       hn::LoadU(hn::Rebind<std::uint8_t, Places>(), kLanesByMask[mask[0]].data()));
#else
  return hn::Compress(hn::Iota(Places(), 0), hn::RebindMask(Places(), is_term(x)));
#endif
}

/// The share of a matrix that is not zero, judged by some of its rows.
double density_of(ConstMatrix matrix) {
  constexpr std::size_t kSampledRows = 16;
  std::size_t terms = 0;
  for (std::size_t sample = 0; sample < kSampledRows; ++sample) {
    const std::span<const float> row = matrix.row(sample * matrix.rows() / kSampledRows);
    for_each_vector(row.size(), [&](auto at) HWY_ATTR {
      terms += hn::CountTrue(Floats(), is_term(at.load(row)));
    });
  }
  return static_cast<double>(terms) / static_cast<double>(kSampledRows * matrix.columns());
}

void list_terms(const Factor& sparse, Stretch rows, Scratch& scratch) {
  constexpr std::size_t kRowsAtOnce = 16;
  HWY_ALIGN std::array<float, kRowsAtOnce * kPanelDepth> block;
  scratch.ends.clear();
  std::size_t terms = 0;
  for_each_part(sparse.columns, kPanelDepth, kLanes, [&](Stretch depth) HWY_ATTR {
    const std::size_t room = terms + (rows.count * kPanelDepth) + kLanes;
    scratch.values.resize(std::max(scratch.values.size(), room));
    scratch.places.resize(scratch.values.size());
    return for_each_part(rows.count, kRowsAtOnce, kRowsAtOnce, [&](Stretch some) HWY_ATTR {
      fetch(sparse, {rows.first + some.first, some.count}, depth, block.data(), kPanelDepth);
      float* const values = scratch.values.data();
      std::int32_t* const places = scratch.places.data();
      std::size_t end = terms;
      for (std::size_t row = 0; row < some.count; ++row) {
        for (std::size_t index = 0; index < depth.count; index += kLanes) {
          const Vector x = hn::Load(Floats(), &block[(row * kPanelDepth) + index]);
          const auto lanes = lanes_of_terms(x);
          const auto place = hn::Add(lanes, hn::Set(Places(), static_cast<std::int32_t>(index)));
          hn::StoreU(hn::TableLookupLanes(x, hn::IndicesFromVec(Floats(), lanes)), Floats(),
                     values + end);
          hn::StoreU(hn::ShiftLeft<std::countr_zero(kPanelWidth)>(place), Places(), places + end);
          end += hn::CountTrue(Floats(), is_term(x));
        }
        scratch.ends.push_back(static_cast<std::uint32_t>(end));
      }
      terms = end;
      return true;
    });
  });
}

bool is_finite(const float* panel, std::size_t rows, std::size_t vectors) {
  auto all = hn::FirstN(Floats(), kLanes);
  for (std::size_t row = 0; row < rows; ++row, panel += kPanelWidth) {
    Vector sum = zeros();
    for (std::size_t v = 0; v < vectors; ++v)
      sum = hn::Add(sum, hn::Load(Floats(), panel + (v * kLanes)));
    all = hn::And(all, hn::IsFinite(sum));
  }
  return hn::AllTrue(Floats(), all);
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
  static constexpr std::size_t kLineFloats = 16;

  const float* run_ = nullptr;
  std::size_t stride_ = 0;
  std::size_t runs_ = 0;
  std::size_t length_ = 0;
  std::size_t lines_per_call_ = 0;
  std::size_t done_ = 0;
};

/// One panel's share of the sums of `rows` rows.
struct PanelWork {
  const float* panel;
  const float* values;
  const std::int32_t* places;
  std::uint32_t first_term;
  const std::uint32_t* ends;
  std::size_t rows;
  /// The sums so far, a panel's width apart; null for the first panel.
  const float* from;
  float* to;
  std::size_t to_stride;
  Lookahead next_panel;
  Lookahead product;
};

template <std::size_t kVectors>
void add_panel(PanelWork& shared, std::size_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return add_panel<kVectors - 1>(shared, vectors);
  }
  PanelWork work = shared;  // A copy, which no store can alias.
  std::size_t term = work.first_term;
  for (std::size_t row = 0; row < work.rows; ++row) {
    work.next_panel.ask();
    work.product.ask();
    std::array<Vector, kVectors> sums;
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kVectors; ++v) {
      sums[v] = work.from == nullptr
                    ? zeros()
                    : hn::LoadU(Floats(), work.from + (row * kPanelWidth) + (v * kLanes));
    }
    for (const std::size_t end = work.ends[row]; term < end; ++term) {
      const Vector value = splat(work.values[term]);
      const float* dense = work.panel + work.places[term];
#pragma GCC unroll 8
      for (std::size_t v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(value, hn::Load(Floats(), dense + (v * kLanes)), sums[v]);
      }
    }
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kVectors; ++v) {
      hn::StoreU(sums[v], Floats(), work.to + (row * work.to_stride) + (v * kLanes));
    }
  }
  shared.product = work.product;
}

float* aligned_room(std::vector<float>& memory, std::size_t floats) {
  memory.resize(std::max(memory.size(), floats + kLanes));
  void* start = memory.data();
  std::size_t bytes = memory.size() * sizeof(float);
  return static_cast<float*>(std::align(sizeof(Vector), floats * sizeof(float), start, bytes));
}

/// Multiplies one strip of columns, for the rows whose terms are listed.
bool multiply_strip(const Factor& dense, Stretch rows, Stretch columns,
                    const Oriented<float>& product, Scratch& scratch) {
  HWY_ALIGN std::array<float, kPanelDepth * kPanelWidth> panel;
  float* const sums = aligned_room(scratch.sums, rows.count * kPanelWidth);
  float* const place = product.at(rows.first, columns.first);
  const std::size_t vectors = hwy::DivCeil(columns.count, kLanes);
  const bool ends_in_place = !product.is_turned && columns.count % kLanes == 0;
  PanelWork work{
      .panel = panel.data(),
      .values = scratch.values.data(),
      .places = scratch.places.data(),
      .first_term = 0,
      .ends = scratch.ends.data(),
      .rows = rows.count,
      .from = nullptr,
      .to = sums,
      .to_stride = kPanelWidth,
      .product = Lookahead(product, rows, columns,
                           rows.count * std::max<std::size_t>(dense.rows / kPanelDepth - 1, 1))};
  const bool is_whole = for_each_part(dense.rows, kPanelDepth, kLanes, [&](Stretch depth) HWY_ATTR {
    fetch(dense, depth, columns, panel.data(), kPanelWidth);
    if (!is_finite(panel.data(), depth.count, vectors)) return false;
    const std::size_t next = depth.first + depth.count;
    const Stretch deeper{next, std::min(kPanelDepth, dense.rows - next)};
    work.next_panel =
        deeper.count > 0 ? Lookahead(dense, deeper, columns, rows.count) : Lookahead();
    if (ends_in_place && deeper.count == 0) {
      work.to = place;
      work.to_stride = product.stride;
    }
    add_panel<kMostVectors>(work, vectors);
    work.ends += rows.count;
    work.first_term = work.ends[-1];
    work.from = sums;
    return true;
  });
  if (!is_whole || ends_in_place) return is_whole;
  (product.is_turned ? turn_rows : copy_rows)(sums, kPanelWidth, rows.count, columns.count, place,
                                              product.stride);
  return true;
}

bool multiply_sparse(const Factor& sparse, const Factor& dense, const Oriented<float>& product,
                     Scratch& scratch) {
  return for_each_part(sparse.rows, kMostRows, kLanes, [&](Stretch rows) HWY_ATTR {
    list_terms(sparse, rows, scratch);
    return for_each_part(dense.columns, kPanelWidth, kLanes, [&](Stretch columns) HWY_ATTR {
      return multiply_strip(dense, rows, columns, product, scratch);
    });
  });
}

bool multiply_if_sparse(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product,
                        Scratch& scratch) {
  const std::size_t inner = inner_extent(left, right, transpose, product);
  if (std::min({product.rows(), product.columns(), inner}) < kLeastExtent) return false;
  const bool turns_left = transpose == Transpose::left;
  const double left_density = density_of(left);
  // Only in a weight's gradient is the right factor no weight.
  const double right_density =
      turns_left ? density_of(right) + (kTermsPerTurn / static_cast<double>(inner)) : 1;
  if (std::min(left_density, right_density) > kMostDensity) return false;
  if (right_density < left_density) {
    return multiply_sparse({right, true}, {left, false}, {product, true}, scratch);
  }
  return multiply_sparse({left, turns_left}, {right, transpose == Transpose::right},
                         {product, false}, scratch);
}

#else

// The sparse matmul has been measured against oneDNN only with AVX2 and AVX-512.
bool multiply_if_sparse(ConstMatrix /*left*/, ConstMatrix /*right*/, Transpose /*transpose*/,
                        Matrix /*product*/, Scratch& /*scratch*/) {
  return false;
}

#endif

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(multiply_if_sparse);

bool SparseMatmul::multiply(ConstMatrix left, ConstMatrix right, Transpose transpose,
                            Matrix product) {
  const FlushDenormals flush;
  return HWY_DYNAMIC_DISPATCH(multiply_if_sparse)(left, right, transpose, product, scratch_);
}

}  // namespace holdfast
#endif
