#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <thread>

#include "compute/cuda/gpu_math.h"
#include "tests/gpu/comparison.h"
#include "tests/gpu/emulated_gpu.h"
#include "tests/support/floats.h"

namespace holdfast::math_test {
namespace {

using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

constexpr std::size_t kChunkBytes = 4000;

/// Ordinary and tiny numbers, with the `special` ones at every `gap`th place.
Floats awkward_floats(std::size_t count, std::uint64_t seed, std::size_t gap, Floats special = {}) {
  special.insert(special.end(), {0.0F, -0.0F, Limits::denorm_min(), -Limits::min() / 2,
                                 Limits::min(), Limits::max(), 1 + 0x1p-8F, 1 + 0x3p-8F});
  Floats values = random_floats(count, seed);
  for (std::size_t i = 0; i < count; ++i) {
    if (i % 5 == 0) values[i] *= i % 2 == 0 ? 0x1p-124F : 0x1p-62F;
    if (i % gap == 0) values[i] = special[RandomKey(seed).below(special.size(), i)];
  }
  return values;
}

/// Keeps the buffers of a trial, and collects all that they hold at its end.
class Vectors {
 public:
  explicit Vectors(VectorMath& math) : math_(math) {}

  std::span<float> of(const Floats& values, std::size_t shift = 0) {
    const auto buffer = buffers_.emplace_back(math_.allocate(shift + values.size(), Memory::heap));
    math_.upload(values, buffer->values().subspan(shift));
    return buffer->values().subspan(shift);
  }

  std::vector<Floats> collect() {
    math_.wait(math_.fence());
    std::vector<Floats> all;
    for (const auto& buffer : buffers_) {
      math_.download(buffer->values(), all.emplace_back(buffer->values().size()));
    }
    return all;
  }

 private:
  VectorMath& math_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

void expect_bytes_of_host(const std::function<void(VectorMath&, Vectors&)>& trial,
                          bool tells_nans_apart = true) {
  const auto outcome = [&](VectorMath& math) {
    Vectors vectors(math);
    trial(math, vectors);
    return vectors.collect();
  };
  const auto expected = outcome(*host_math());
  for (const DeviceKind& kind : gpus_to_test()) {
    const auto actual = outcome(*make_gpu_math(kind.open(), GpuQueue::exchange, kChunkBytes));
    for (std::size_t run = 0; run < expected.size(); ++run) {
      for (std::size_t i = 0; i < expected[run].size(); ++i) {
        if (!tells_nans_apart && std::isnan(actual[run][i]) && std::isnan(expected[run][i]))
          continue;
        ASSERT_EQ(std::bit_cast<std::uint32_t>(actual[run][i]),
                  std::bit_cast<std::uint32_t>(expected[run][i]))
            << kind.name << ", vector " << run << " at " << i;
      }
    }
  }
}

TEST(GpuMath, MeasuresAndClipsToTheHostsBytes) {
  const Floats values = awkward_floats(6002, 1, 1000);
  const auto squares_on = [&](VectorMath& math) {
    Vectors vectors(math);
    const std::span<const float> all = vectors.of(values, 1);
    SquareSum squares;
    math.add_squares(std::array{all.first(7)}, 2048, squares);
    math.add_squares(std::array{all.subspan(7, 100), all.first(0), all.subspan(107)}, 80, squares);
    return squares;
  };
  for (const DeviceKind& kind : gpus_to_test()) {
    EXPECT_TRUE(squares_on(*make_gpu_math(kind.open(), GpuQueue::exchange, kChunkBytes)) ==
                squares_on(*host_math()))
        << kind.name;
  }
  expect_bytes_of_host([&](VectorMath& math, Vectors& vectors) {
    math.scale_and_clamp(vectors.of(values, 1), 0.3F, Limits::infinity(), vectors.of(values));
    math.scale_and_clamp(vectors.of(values), 1, 0.5, vectors.of(values, 1));
  });
}

TEST(GpuMath, AddsAndPacksToTheHostsBytes) {
  expect_bytes_of_host([](VectorMath& math, Vectors& vectors) {
    constexpr std::size_t kCount = 6002;
    const Floats odd{Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(),
                     std::bit_cast<float>(0xFF812345U)};
    const Floats a = awkward_floats(kCount, 1, 2, odd);
    Floats b = awkward_floats(kCount, 2, 3, odd);
    // Which of two NaNs the host keeps is up to its compiler.
    for (std::size_t i = 0; i < kCount; ++i) {
      if (std::isnan(a[i]) && std::isnan(b[i])) b[i] = a[i];
    }
    for (const std::size_t shift : {0, 1}) {
      const std::span<float> terms = vectors.of(a, shift);
      const std::span<float> sum = vectors.of(b);
      const std::span<float> rounded_sum = vectors.of(b, shift);
      const std::span<float> packed = vectors.of(Floats(kCount / 2), shift);
      math.add(terms, sum, sum);
      math.add_bf16(terms, rounded_sum, rounded_sum);
      math.pack_bf16(terms, packed);
      math.unpack_bf16(packed, vectors.of(b, shift));
      math.copy(sum, vectors.of(a));
    }
  });
}

TEST(GpuMath, UpdatesToTheHostsBytes) {
  bool is_torch = false;
  const auto trial = [&](VectorMath& math, Vectors& vectors) {
    constexpr std::size_t kCount = 40'000;
    Floats squares = awkward_floats(kCount, 1, 7);
    for (float& square : squares) square = std::abs(square);
    const UpdateRuns whole{
        vectors.of(awkward_floats(kCount, 2, 3, {Limits::quiet_NaN(), Limits::infinity()})),
        vectors.of(awkward_floats(kCount, 3, 4)),
        vectors.of(Floats(kCount)),
        vectors.of(awkward_floats(kCount, 4, 2)),
        vectors.of(squares),
        vectors.of(awkward_floats(kCount, 5, 11))};
    // More tensors than a launch holds, then more rules too, and then ragged lengths.
    std::vector<TensorUpdate> tensors;
    for (std::size_t number = 0, offset = 0; number < 300; ++number) {
      const std::size_t count = number < 250 ? 16 * (1 + (number % 12)) : number % 50;
      // Keras's kinds but the row-wise one, or all that follow it.
      const std::size_t kind = is_torch ? 9 + (number % 13) : (number + 3) % 8;
      const UpdateRule rule{.kind = static_cast<UpdateRule::Kind>(kind),
                            .gradient_scale = 0.3F,
                            .penalty = number < 200 ? 0 : 0.01F,
                            .shrink = number < 200 ? 0 : 0.001F,
                            .rate = number < 150 ? 0.1F : 0.1F * static_cast<float>(number % 3),
                            .momentum = 0.9F,
                            .one_minus_beta_1 = number < 200 ? 0.1F : 0.7F,
                            .one_minus_square_decay = 0.001F,
                            .epsilon = 1e-7F,
                            .l1 = 0.1F,
                            .l2 = 0.2F,
                            .l2_shrinkage = 0.05F,
                            .beta = 0.5F,
                            .one_minus_dampening = 0.7F,
                            .square_decay = 0.999F,
                            .root_scale = 1.7F,
                            .weight_scale = 0.99F,
                            .total_weight = 0.3F};
      tensors.push_back(
          {rule,
           {whole.gradient_sum.subspan(offset, count), whole.weights.subspan(offset, count),
            whole.next_weights.subspan(offset, count),
            rule.uses_m() ? whole.m.subspan(offset, count) : std::span<float>(),
            rule.uses_v() ? whole.v.subspan(offset, count) : std::span<float>(),
            rule.uses_extra() ? whole.extra.subspan(offset, count) : std::span<float>()}});
      offset += count;
    }
    math.update(tensors);
  };
  expect_bytes_of_host(trial, /*tells_nans_apart=*/false);
  is_torch = true;
  expect_bytes_of_host(trial, /*tells_nans_apart=*/false);
}

TEST(GpuMath, FencesOrderTwoQueuesWhileAnotherThreadCopies) {
  for (const DeviceKind& kind : gpus_to_test()) {
    const std::shared_ptr<Accelerator> gpu = kind.open();
    const auto first = make_gpu_math(gpu, GpuQueue::compute, kChunkBytes);
    const auto second = make_gpu_math(gpu, GpuQueue::exchange, kChunkBytes);
    const std::jthread copier([&] {
      for (std::uint64_t round = 0; round < 20; ++round) {
        const Floats sent = random_floats(5000, round);
        const auto buffer = second->allocate(sent.size(), Memory::heap);
        Floats received(sent.size());
        first->upload(sent, buffer->values());
        second->download(buffer->values(), received);
        EXPECT_EQ(received, sent);
      }
    });
    Vectors vectors(*first);
    const std::span<float> a = vectors.of(Floats(100, 1));
    const std::span<float> b = vectors.of(Floats(100, 0));
    for (int round = 0; round < 10; ++round) {
      first->add(a, b, a);
      second->follow(first->fence());
      second->add(a, b, b);
      first->follow(second->fence());
    }
    EXPECT_EQ(vectors.collect(), (std::vector{Floats(100, 4181), Floats(100, 6765)})) << kind.name;
  }
}

TEST(GpuMath, CopiesOvertakeUnfinishedCallsAndAreCounted) {
  const auto traffic = std::make_shared<GpuTraffic>();
  const auto math = make_gpu_math(make_emulated_gpu({.traffic = traffic}), GpuQueue::compute);
  const auto buffer = math->allocate(3, Memory::heap);
  const std::span<float> values = buffer->values();
  math->upload(Floats{1, 2}, values.first(2));
  write_emulated(std::as_bytes(std::span<const float>(Floats{3})), &values[2]);
  math->add(values, values, values);
  Floats seen(3);
  math->download(values, seen);
  EXPECT_EQ(seen, (Floats{1, 2, 3}));
  math->wait(math->fence());
  read_emulated(values.data(), std::as_writable_bytes(std::span(seen)));
  EXPECT_EQ(seen, (Floats{2, 4, 6}));
  EXPECT_EQ(traffic->up, 8);
  EXPECT_EQ(traffic->down, 12);
}

}  // namespace
}  // namespace holdfast::math_test
