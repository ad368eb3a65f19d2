// Every operation of a device, on a GPU and on the CPU.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compute/sequence_ops.h"
#include "core/math/update.h"
#include "tests/gpu/trials.h"
#include "tests/support/floats.h"

namespace holdfast::operations_test {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
/// cuDNN may choose Winograd's method, which loses a few bits.
constexpr double kConvolutionTolerance = 2e-4;

using Extents = std::pair<std::size_t, std::size_t>;
/// Rows that are shorter and longer than a warp, and enough of them for several partial sums.
constexpr std::array kMatrices{Extents{0, 3}, Extents{1, 2}, Extents{700, 5}, Extents{9, 101}};

TEST(GpuOperations, Matmul) { expect_as_on_cpu(try_matmuls); }

TEST(GpuOperations, Convolutions) {
  for (const bool is_depthwise : {false, true}) {
    expect_as_on_cpu(
        [&](Device& device, Stock& stock) { try_convolutions(device, stock, is_depthwise); },
        kConvolutionTolerance);
  }
}

TEST(GpuOperations, Activations) {
  for (int number = 0; number <= static_cast<int>(Nonlinearity::softplus); ++number) {
    SCOPED_TRACE(number);
    const auto function = static_cast<Nonlinearity>(number);
    expect_as_on_cpu([&](Device& device, Stock& stock) {
      for (const auto [rows, columns] : kMatrices) {
        const ActivationOp step{function, stock.matrix(rows, columns, 4), stock.floats(columns),
                                stock.matrix(rows, columns)};
        device.activate(step);
        device.activation_gradient(step, stock.matrix(rows, columns), stock.floats(columns));
      }
      const Matrix extremes(stock.of(std::array{-200.0F, -0.0F, 0.0F, 200.0F, kNaN}), 5);
      device.activate({.function = function, .x = extremes, .y = extremes});
    });
  }
}

TEST(GpuOperations, Softmax) {
  expect_as_on_cpu([](Device& device, Stock& stock) {
    for (const auto [rows, columns] : kMatrices) {
      const Matrix y = stock.matrix(rows, columns);
      device.softmax({stock.floats(rows * columns, 2, 100), columns}, y);
      device.softmax_gradient(y, stock.matrix(rows, columns));
    }
  });
}

TEST(GpuOperations, DropoutDropsTheSameElements) {
  expect_as_on_cpu(
      [](Device& device, Stock& stock) {
        for (const double rate : {0.0, 0.3, 0.9}) {
          device.dropout(stock.floats(1001), rate, RandomKey(7).with(1), stock.floats(1001));
        }
      },
      0);
}

TEST(GpuOperations, Losses) {
  for (int number = 0; number <= static_cast<int>(Criterion::value); ++number) {
    SCOPED_TRACE(number);
    expect_as_on_cpu([&](Device& device, Stock& stock) {
      const std::array weights{2.0F, 0.0F, 0.5F};
      for (const auto [rows, columns] : {Extents{6, 1}, Extents{900, 3}, Extents{3, 70}}) {
        const std::size_t size = rows * columns;
        LossOp scoring{.criterion = static_cast<Criterion>(number),
                       .output = {stock.floats(size, 6, 3), columns},
                       .target = {stock.floats(size, 0.5, 0.5), columns},
                       .scale = 0.25,
                       .delta = 2};
        device.score(scoring);
        stock.note(device.loss());
        scoring.output_gradient = stock.floats(size);
        device.score(scoring);
        stock.note(device.loss());
        scoring.weights = weights;
        scoring.output_gradient = stock.floats(size);
        scoring.target_gradient = stock.floats(size);
        device.score(scoring);
        stock.note(device.loss());
      }
    });
  }
}

TEST(GpuOperations, Bags) {
  const std::vector<std::uint32_t> lengths{2, 0, 1, 3, 0, 0, 1, 2};
  const std::vector<std::uint32_t> places{4, 1, 1, 0, 4, 4, 2, 1, 4};
  const std::vector<float> weights{1, -1, 2, 0.5, 3, 1, 0.25, 1, 7};
  expect_as_on_cpu([&](Device& device, Stock& stock) {
    for (const std::size_t fields : {1, 2}) {
      for (const Bags& bags :
           {Bags{lengths, fields, places, {}, false}, Bags{lengths, fields, places, {}, true},
            Bags{lengths, fields, places, weights, false},
            Bags{lengths, fields, places, weights, true}}) {
        device.gather(stock.matrix(6, 3), bags, 2, stock.matrix(2, 15));
        device.scatter(stock.matrix(2, 15), bags, 2, stock.matrix(6, 3));
      }
    }
    const Bags empty{.lengths = std::span(lengths).subspan(4, 2)};
    device.gather(stock.matrix(0, 3), empty, 0, stock.matrix(2, 3));
    device.scatter(stock.matrix(2, 3), empty, 0, stock.matrix(0, 3));
  });
}

TEST(GpuOperations, Pairs) {
  expect_as_on_cpu([](Device& device, Stock& stock) {
    for (const auto [count, width] : {Extents{2, 1}, Extents{7, 40}}) {
      const Vectors vectors{stock.matrix(5, count * width), width};
      const std::size_t pairs = count * (count - 1) / 2;
      device.pair_dots(vectors, stock.matrix(5, pairs));
      device.pair_dots_gradient(vectors, stock.matrix(5, pairs), stock.matrix(5, count * width));
      device.pair_sum(vectors, stock.matrix(5, 1));
      device.pair_sum_gradient(vectors, stock.matrix(5, 1), stock.matrix(5, count * width));
    }
  });
}

TEST(GpuOperations, VectorsAndColumns) {
  expect_as_on_cpu([](Device& device, Stock& stock) {
    for (const auto [rows, columns] : kMatrices) {
      const auto vector = [&, size = rows * columns] { return stock.floats(size); };
      device.zero(vector());
      device.copy(vector(), vector());
      device.add(vector(), vector(), vector());
      device.multiply_add(vector(), vector(), vector(), vector());
      device.multiply_add(vector(), vector(), {}, vector());
      device.images().scaled_difference(vector(), vector(), 0.3, vector());
      device.images().scale_rows({vector(), columns}, stock.floats(rows), {vector(), columns});
      device.insert_columns({vector(), columns}, 2, stock.matrix(rows, columns + 3));
      device.extract_columns(stock.matrix(rows, columns + 3), 2, {vector(), columns});
    }
    const std::vector<std::uint32_t> rows{2, SequenceOps::kZeroRow, 0, 2};
    device.sequences().take_rows(stock.matrix(3, 5), rows, stock.matrix(4, 5));
  });
}

TEST(GpuOperations, Pooling) {
  const AxisGeometry tiled{.taps = 2, .stride = 2};
  const AxisGeometry overlapping{.taps = 3, .stride = 2, .before = 1, .after = 2};
  const AxisGeometry gapped{.taps = 2, .stride = 3, .before = 1};
  for (int number = 0; number <= static_cast<int>(Reduction::padded_mean); ++number) {
    SCOPED_TRACE(number);
    expect_as_on_cpu([&](Device& device, Stock& stock) {
      for (const WindowGeometry& geometry : {WindowGeometry{{7, 6, 3}, tiled, overlapping},
                                             WindowGeometry{{6, 9, 2}, overlapping, gapped},
                                             WindowGeometry{{5, 5, 8}, overlapping, overlapping},
                                             WindowGeometry{{1, 40, 5}, {}, {.taps = 40}}}) {
        const PoolOp step{geometry, static_cast<Reduction>(number)};
        // With many equal maxima, and a NaN.
        std::vector<float> values = random_floats(2 * geometry.input.size(), 1, 2);
        for (float& value : values) value = std::round(value);
        values[4] = kNaN;
        const std::span<float> x = stock.of(values);
        const std::span<float> y = stock.floats(2 * step.output().size());
        device.images().pool(step, x, y);
        device.images().pool_gradient(step, x, y, stock.floats(y.size()), stock.floats(x.size()));
      }
    });
  }
}

TEST(GpuOperations, BatchStatistics) {
  expect_as_on_cpu([](Device& device, Stock& stock) {
    ImageOps& images = device.images();
    for (const auto [rows, columns] :
         {Extents{0, 3}, Extents{700, 5}, Extents{9, 101}, Extents{4400, 4}}) {
      const ConstMatrix x(stock.floats(rows * columns, 2, 3), columns);
      const std::span<float> mean = stock.floats(columns);
      const std::span<float> variance = stock.floats(columns);
      images.moments(x, mean, variance);
      const StandardizeOp step{mean, variance, 0.1, stock.floats(columns), stock.floats(columns)};
      images.standardize(step, x, stock.matrix(rows, columns));
      images.standardize_gradient(step, stock.matrix(rows, columns));
      const Matrix gradient = stock.matrix(rows, columns);
      const std::span<float> of_gamma = stock.floats(columns);
      const std::span<float> of_beta = stock.floats(columns);
      images.standardize_tensor_gradients(step, x, gradient, of_gamma, of_beta);
      images.standardize_batch_gradient(step, x, of_gamma, of_beta, gradient);
    }
  });
}

TEST(GpuOperations, LayerNormalisation) {
  expect_as_on_cpu([](Device& device, Stock& stock) {
    for (const auto [rows, columns] : kMatrices) {
      const LayerNormOp step{stock.matrix(rows, columns), stock.floats(columns),
                             stock.floats(columns), 0.1};
      device.sequences().normalize(step, stock.matrix(rows, columns));
      device.sequences().normalize_gradient(step, stock.matrix(rows, columns), {}, {});
      device.sequences().normalize_gradient(step, stock.matrix(rows, columns),
                                            stock.floats(columns), stock.floats(columns));
    }
  });
}

TEST(GpuOperations, RecurrentCells) {
  expect_as_on_cpu([](Device& device, Stock& stock) {
    constexpr std::size_t kRows = 40;
    constexpr std::size_t kUnits = 7;
    const auto state = [&] { return stock.matrix(kRows, kUnits); };
    for (const bool is_lstm : {false, true}) {
      const std::size_t width = (is_lstm ? 4 : 3) * kUnits;
      const CellStep step{is_lstm ? RecurrentCell::lstm : RecurrentCell::gru,
                          stock.matrix(kRows, width),
                          stock.floats((is_lstm ? 1 : 2) * width),
                          state(),
                          state(),
                          state()};
      device.sequences().cell_forward(step, stock.matrix(kRows, width));
      device.copy(step.gates.values(), stock.floats(kRows * width));
      device.sequences().cell_gradient(
          step, {state(), state(), state(), is_lstm ? step.gates : stock.matrix(kRows, width),
                 stock.floats(step.bias.size())});
    }
  });
}

TEST(GpuOperations, Distortions) {
  const ImageShape shape{7, 9, 2};
  const Distortion turned{.affine = {{0.9, 0.4}, {-0.4, 0.9}, {2, -1}}, .brightness = 1.2};
  const Distortion flipped{.affine = {{-1, 0}, {0, 1}, {9, 0}}, .contrast = 0.6};
  expect_as_on_cpu([&](Device& device, Stock& stock) {
    for (const std::array<Distortion, 2>& pair :
         {std::array{Distortion(), turned}, {turned, flipped}}) {
      device.images().distort(shape, pair, stock.floats(2 * shape.size(), 1, 1),
                              stock.floats(2 * shape.size()));
    }
  });
}

TEST(GpuOperations, AnchorLosses) {
  constexpr std::size_t kAnchors = 50;
  constexpr std::size_t kWidth = 7;
  // The examples have no objects, a few, more than there are negatives for, and ties.
  std::vector<AnchorTarget> targets(4 * kAnchors);
  for (std::size_t anchor = 0; anchor < kAnchors; ++anchor) {
    const AnchorTarget object{static_cast<int>(1 + (anchor % 2)), {0.1F, -2, 0.5F, 1}};
    if (anchor % 17 == 0) targets[kAnchors + anchor] = targets[(3 * kAnchors) + anchor] = object;
    if (anchor % 5 == 1) targets[kAnchors + anchor].label = AnchorTarget::kIgnored;
    if (anchor % 3 != 0) targets[(2 * kAnchors) + anchor] = object;
  }
  std::vector<float> predictions = random_floats(3 * kAnchors * kWidth, 1, 3);
  predictions.resize(4 * kAnchors * kWidth, 0.5F);
  expect_as_on_cpu([&](Device& device, Stock& stock) {
    AnchorLossOp step{{stock.of(predictions), kWidth}, targets, kAnchors, 2.5, 0.7};
    device.images().score_anchors(step, stock.floats(4), stock.floats(predictions.size()));
    std::vector<float> spoilt = predictions;
    spoilt[(20 * kWidth) + 5] = kNaN;
    step.predictions = {stock.of(spoilt), kWidth};
    device.images().score_anchors(step, stock.floats(4), {});
  });
}

}  // namespace
}  // namespace holdfast::operations_test
