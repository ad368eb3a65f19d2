#include "compute/cpu/kernels.h"

#include <algorithm>
#include <cstdint>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/bags.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// One bag's rows.
struct Bag {
  std::span<const std::uint32_t> places;
  /// Null if all weigh 1.
  const float* weights = nullptr;
  float scale = 1;

  float factor(std::size_t member) const {
    return weights != nullptr ? weights[member] * scale : scale;
  }

  void average(const Bags& bags) {
    float total = weights != nullptr ? 0 : static_cast<float>(places.size());
    for (std::size_t member = 0; weights != nullptr && member < places.size(); ++member) {
      total += bags.share_of_divisor(weights[member]);
    }
    if (total != 1) scale = total != 0 ? 1 / total : 0;
  }
};

/// Calls `body` with each bag and the start of its vector in `vectors`.
template <class Float, class Body>
HWY_INLINE void for_each_bag(Bags bags, MatrixView<Float> vectors, std::size_t first,
                             ConstMatrix table, const Body& body) {
  // A slice's rows are met in no order, and are too many for the nearer caches.
  constexpr std::size_t kPlacesAhead = 16;
  const std::size_t width = table.columns();
  const std::size_t examples = vectors.rows();
  const std::size_t each = bags.lengths.size() / bags.fields_per_bag / examples;
  const std::uint32_t* length = bags.lengths.data();
  std::size_t begin = 0;
  for (std::size_t example = 0; example < examples; ++example) {
    Float* vector = vectors.row(example).data() + first;
    for (std::size_t left = each; left > 0; --left, vector += width) {
      std::size_t count = *length++;
      for (std::size_t field = 1; field < bags.fields_per_bag; ++field) count += *length++;
      if (begin + kPlacesAhead < bags.places.size()) {
        const std::span<const float> later = table.row(bags.places[begin + kPlacesAhead]);
        __builtin_prefetch(&later.front());
        __builtin_prefetch(&later.back());
      }
      Bag bag{.places = {bags.places.data() + begin, count},
              .weights = bags.weights.empty() ? nullptr : bags.weights.data() + begin};
      if (bags.is_mean) bag.average(bags);
      body(bag, vector);
      begin += count;
    }
  }
}

void gather_loop(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y) {
  const std::size_t width = table.columns();
  const float* rows = table.values().data();
  for_each_bag(bags, y, first, table, [=](const Bag& bag, float* vector) HWY_ATTR {
    for_each_piece(width, [&](auto tag, std::size_t index) HWY_ATTR {
      auto sum = hn::Zero(tag);
      for (std::size_t member = 0; member < bag.places.size(); ++member) {
        const auto row = hn::LoadU(tag, rows + (bag.places[member] * width) + index);
        sum = hn::MulAdd(hn::Set(tag, bag.factor(member)), row, sum);
      }
      hn::StoreU(sum, tag, vector + index);
    });
  });
}

void scatter_loop(ConstMatrix gradient, const Bags& bags, std::size_t first, Matrix table) {
  const std::size_t width = table.columns();
  float* rows = table.values().data();
  for_each_bag(bags, gradient, first, table, [=](const Bag& bag, const float* vector) HWY_ATTR {
    for_each_piece(width, [&](auto tag, std::size_t index) HWY_ATTR {
      const auto share = hn::LoadU(tag, vector + index);
      for (std::size_t member = 0; member < bag.places.size(); ++member) {
        float* row = rows + (bag.places[member] * width) + index;
        const auto factor = hn::Set(tag, bag.factor(member));
        hn::StoreU(hn::MulAdd(factor, share, hn::LoadU(tag, row)), tag, row);
      }
    });
  });
}

/// Checks the arguments once, so that the inner loops need no checks.
void check_bags(ConstMatrix table, const Bags& bags, std::size_t first, ConstMatrix vectors) {
  const std::size_t each = bags.lengths.size() / bags.fields_per_bag / vectors.rows();
  expect(each * bags.fields_per_bag * vectors.rows() == bags.lengths.size() &&
             first + (each * table.columns()) <= vectors.columns(),
         "each example has room for as many bags");
  std::size_t members = 0;
#pragma omp simd reduction(+ : members)
  for (std::size_t i = 0; i < bags.lengths.size(); ++i) {  // NOLINT(modernize-loop-convert)
    members += bags.lengths[i];
  }
  expect(members <= bags.places.size() &&
             (bags.weights.empty() || bags.weights.size() == bags.places.size()),
         "each member of a bag has a place, and a weight if any has");
  std::uint32_t last = 0;
#pragma omp simd reduction(max : last)
  for (std::size_t i = 0; i < bags.places.size(); ++i) {  // NOLINT(modernize-loop-convert)
    last = bags.places[i] > last ? bags.places[i] : last;
  }
  expect(bags.places.empty() || last < table.rows(), "a bag's rows are in the table");
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(gather_loop);
HWY_EXPORT(scatter_loop);
HWY_EXPORT(check_bags);

void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y) {
  HWY_DYNAMIC_DISPATCH(check_bags)(table, bags, first, y);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(gather_loop)(table, bags, first, y);
}

void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first, Matrix table_gradient) {
  HWY_DYNAMIC_DISPATCH(check_bags)(table_gradient, bags, first, gradient);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(scatter_loop)(gradient, bags, first, table_gradient);
}

}  // namespace holdfast
#endif
