#include "compute/cpu/sparse_matmul.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/sparse_matmul.cc"
#include <hwy/foreach_target.h>

#include "compute/cpu/factor_inl.h"

// A row of the product is a sum of rows of the dense factor, one for each term of the sparse factor
// that is not zero. Every multiplication thus needs a load, so the dense factor goes through the
// first-level cache in panels, and each panel serves all rows before the next is fetched.

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

using Scratch = SparseMatmul::Scratch;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

using Places = hn::RebindToSigned<Floats>;

/// As many sums as keep the multipliers busy.
constexpr std::size_t kMostVectors = 8;
constexpr std::size_t kPanelWidth = kMostVectors * kLanes;
/// For a first-level cache of 48 KiB.
constexpr std::size_t kMostDepth = (32 << 10) / sizeof(float) / kPanelWidth;
/// The sums of this many rows stay in the second-level cache.
constexpr std::size_t kMostRows = 1024;

std::size_t depth_of_panels(const Scratch& scratch) {
  return std::min(kMostDepth, scratch.panel_floats / kPanelWidth);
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

void list_terms(const Factor& sparse, Stretch rows, Scratch& scratch) {
  constexpr std::size_t kRowsAtOnce = 16;
  HWY_ALIGN std::array<float, kRowsAtOnce * kMostDepth> block;
  scratch.ends.clear();
  std::size_t terms = 0;
  const Parts depths(sparse.columns, depth_of_panels(scratch), kLanes);
  for (std::size_t part = 0; part < depths.size(); ++part) {
    const Stretch depth = depths[part];
    const std::size_t room = terms + (rows.count * kMostDepth) + kLanes;
    scratch.values.resize(std::max(scratch.values.size(), room));
    scratch.places.resize(scratch.values.size());
    float* const values = scratch.values.data();
    std::int32_t* const places = scratch.places.data();
    for (std::size_t first = rows.first; first < rows.end(); first += kRowsAtOnce) {
      const Stretch some{first, std::min(kRowsAtOnce, rows.end() - first)};
      fetch(sparse, some, depth, block.data(), kMostDepth);
      for (std::size_t row = 0; row < some.count; ++row) {
        for (std::size_t index = 0; index < depth.count; index += kLanes) {
          const Vector x = hn::Load(Floats(), &block[(row * kMostDepth) + index]);
          const auto lanes = lanes_of_terms(x);
          const auto place = hn::Add(lanes, hn::Set(Places(), static_cast<std::int32_t>(index)));
          hn::StoreU(hn::TableLookupLanes(x, hn::IndicesFromVec(Floats(), lanes)), Floats(),
                     values + terms);
          hn::StoreU(hn::ShiftLeft<std::countr_zero(kPanelWidth)>(place), Places(), places + terms);
          terms += hn::CountTrue(Floats(), is_term(x));
        }
        scratch.ends.push_back(static_cast<std::uint32_t>(terms));
      }
    }
  }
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
      // As in the dense matmul, adding zero turns -0 into +0.
      hn::StoreU(hn::Add(sums[v], zeros()), Floats(),
                 work.to + (row * work.to_stride) + (v * kLanes));
    }
  }
  shared.product = work.product;
}

/// Multiplies one strip of columns, for the rows whose terms are listed.
bool multiply_strip(const Factor& dense, Stretch rows, Stretch columns,
                    const Oriented<float>& product, Scratch& scratch) {
  HWY_ALIGN std::array<float, kMostDepth * kPanelWidth> panel;
  float* const sums = aligned_room(scratch.sums, rows.count * kPanelWidth);
  float* const place = product.at(rows.first, columns.first);
  const std::size_t vectors = hwy::DivCeil(columns.count, kLanes);
  const bool ends_in_place = !product.is_turned && columns.count % kLanes == 0;
  const Parts depths(dense.rows, depth_of_panels(scratch), kLanes);
  PanelWork work{.panel = panel.data(),
                 .values = scratch.values.data(),
                 .places = scratch.places.data(),
                 .first_term = 0,
                 .ends = scratch.ends.data(),
                 .rows = rows.count,
                 .from = nullptr,
                 .to = sums,
                 .to_stride = kPanelWidth,
                 .product = Lookahead(product, rows, columns,
                                      rows.count * std::max<std::size_t>(depths.size() - 1, 1))};
  for (std::size_t part = 0; part < depths.size(); ++part) {
    const Stretch depth = depths[part];
    fetch(dense, depth, columns, panel.data(), kPanelWidth);
    if (!is_finite(panel.data(), depth.count, vectors)) return false;
    const Stretch deeper = part + 1 < depths.size() ? depths[part + 1] : Stretch();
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
  }
  if (ends_in_place) return true;
  (product.is_turned ? turn_rows : copy_rows)(sums, kPanelWidth, rows.count, columns.count, place,
                                              product.stride);
  return true;
}

bool multiply_sparse(const Factor& sparse, const Factor& dense, const Oriented<float>& product,
                     Scratch& scratch) {
  const Parts heights(sparse.rows, kMostRows, kLanes);
  const Parts widths(dense.columns, kPanelWidth, kLanes);
  for (std::size_t down = 0; down < heights.size(); ++down) {
    list_terms(sparse, heights[down], scratch);
    for (std::size_t across = 0; across < widths.size(); ++across) {
      if (!multiply_strip(dense, heights[down], widths[across], product, scratch)) return false;
    }
  }
  return true;
}

double sampled_density(ConstMatrix matrix) {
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

#else

// The sparse matmul is written for AVX2 and AVX-512.
bool multiply_sparse(const Factor& /*sparse*/, const Factor& /*dense*/,
                     const Oriented<float>& /*product*/, Scratch& /*scratch*/) {
  return false;
}

double sampled_density(ConstMatrix /*matrix*/) { return 1; }

#endif

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(multiply_sparse);
HWY_EXPORT(sampled_density);

SparseMatmul::SparseMatmul() {
  // The rest is for the terms and the sums that pass through.
  constexpr long kOtherBytes = 16 << 10;
  const long bytes = std::max(::sysconf(_SC_LEVEL1_DCACHE_SIZE), 2 * kOtherBytes) - kOtherBytes;
  scratch_.panel_floats = static_cast<std::size_t>(bytes) / sizeof(float);
}

double SparseMatmul::density_of(ConstMatrix matrix) {
  return HWY_DYNAMIC_DISPATCH(sampled_density)(matrix);
}

bool SparseMatmul::multiply(const Factor& sparse, const Factor& dense,
                            const Oriented<float>& product) {
  const FlushDenormals flush;
  return HWY_DYNAMIC_DISPATCH(multiply_sparse)(sparse, dense, product, scratch_);
}

}  // namespace holdfast
#endif
