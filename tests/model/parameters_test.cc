#include "core/params/layout.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/params/initializers.h"
#include "tests/support/floats.h"

namespace holdfast::parameters_test {
namespace {

std::vector<float> initial(const ParameterLayout& layout, std::uint64_t seed = 1) {
  std::vector<float> weights(layout.size, 7);
  initialize_parameters(layout, RandomKey(seed), 0, weights);
  return weights;
}

ParameterLayout two_kernels() {
  return {.tensors = {{"a.kernel", {5, 6}, 0, Initializer::glorot_uniform},
                      {"a.bias", {6}, 32, Initializer::zeros},
                      {"b.kernel", {6, 5}, 48, Initializer::he_normal}},
          .size = 80};
}

TEST(Initializers, HaveKerassSpreadAndBounds) {
  struct Expected {
    Initializer initializer;
    double variance;
    double bound_in_deviations;
  };
  const double uniform = std::sqrt(3.0);
  const double truncated = 2 / 0.87962566;
  for (const auto [initializer, variance, bound] :
       {Expected{Initializer::glorot_uniform, 2.0 / 500, uniform},
        Expected{Initializer::glorot_normal, 2.0 / 500, truncated},
        Expected{Initializer::he_uniform, 2.0 / 100, uniform},
        Expected{Initializer::he_normal, 2.0 / 100, truncated}}) {
    double sum = 0;
    double squares = 0;
    double largest = 0;
    for (const float weight :
         initial({.tensors = {{"k", {100, 400}, 0, initializer}}, .size = 40000})) {
      const double unit = weight / std::sqrt(variance);
      sum += unit;
      squares += unit * unit;
      largest = std::max(largest, std::abs(unit));
    }
    EXPECT_NEAR(sum / 40000, 0, 0.02);
    EXPECT_NEAR(squares / 40000, 1, 0.02);
    EXPECT_NEAR(largest, bound - 0.005, 0.005);
  }
}

TEST(Initializers, LeaveBiasesAndGapsAtZero) {
  const std::vector<float> weights = initial(two_kernels());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    EXPECT_EQ(weights[i] != 0, i < 30 || (i >= 48 && i < 78)) << i;
  }
}

TEST(Initializers, GiveTheSameBytesHoweverTheVectorIsCut) {
  const std::vector<float> whole = initial(two_kernels());
  for (std::size_t cut = 0; cut <= whole.size(); ++cut) {
    std::vector<float> parts(whole.size(), 7);
    initialize_parameters(two_kernels(), RandomKey(1), 0, std::span(parts).first(cut));
    initialize_parameters(two_kernels(), RandomKey(1), cut, std::span(parts).subspan(cut));
    EXPECT_TRUE(same_bytes(parts, whole)) << cut;
  }
}

TEST(Initializers, FollowTheKeyAndTheNameButNotThePlace) {
  const float first = initial(two_kernels())[48];
  ParameterLayout alone{.tensors = {{"b.kernel", {6, 5}, 0, Initializer::he_normal}}, .size = 32};
  EXPECT_EQ(initial(alone)[0], first);
  EXPECT_NE(initial(alone, 2)[0], first);
  alone.tensors[0].name = "c.kernel";
  EXPECT_NE(initial(alone)[0], first);
}

}  // namespace
}  // namespace holdfast::parameters_test
