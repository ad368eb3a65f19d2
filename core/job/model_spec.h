#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/ids.h"
#include "core/base/shape.h"

// A job's `[model]` and `[optimizer]`, as plain values.

namespace holdfast {

enum class Activation : std::uint8_t {
  linear,
  relu,
  leaky_relu,
  elu,
  selu,
  gelu,
  silu,
  sigmoid,
  tanh,
  softplus,
  softmax
};

enum class Initializer : std::uint8_t {
  glorot_uniform,
  glorot_normal,
  he_uniform,
  he_normal,
  zeros,
  ones,
  orthogonal,
  /// Zeros, but ones in the second quarter: an LSTM's bias.
  unit_forget
};

struct ScheduleSpec {
  /// `inverse_time` is for moving averages, and no job file can name it.
  enum class Type : std::uint8_t { constant, exponential, cosine, inverse_time };

  Type type = Type::constant;
  double initial = 0;
  Step warmup_steps = 0;
  // Exponential.
  Step every_steps = 0;
  double factor = 1;
  bool staircase = false;
  // Cosine, and inverse time: max(alpha, decay_steps / (decay_steps + step)).
  Step decay_steps = 0;
  double alpha = 0;
};

struct OptimizerSpec {
  enum class Type : std::uint8_t { sgd, adam, adamw, adagrad, rmsprop, ftrl, rowwise_adagrad };

  Type type = Type::adam;
  ScheduleSpec learning_rate{.initial = 0.001};
  double momentum = 0;
  bool nesterov = false;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double rho = 0.9;
  double epsilon = 1e-7;
  double initial_accumulator_value = 0.1;
  double weight_decay = 0;
  // FTRL.
  double l1 = 0;
  double l2 = 0;
  double l2_shrinkage = 0;
  double beta = 0;
  // Of the job's optimizer only: they act on a slice's whole gradient.
  std::optional<double> clip_norm;
  std::optional<double> clip_value;
};

struct DenseSpec {
  std::uint32_t units = 0;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};

struct ActivationSpec {
  Activation activation = Activation::linear;
};

struct DropoutSpec {
  double rate = 0;
};

struct FlattenSpec {};
struct ConcatSpec {};
struct AddSpec {};

/// When an id gets a row, and when it loses it.
struct RowPolicy {
  std::uint32_t min_count = 1;
  std::optional<std::uint32_t> expire_after_steps;
};

/// `mean` divides by the sum of the weights' magnitudes, and `signed_mean` by their plain sum.
enum class Combiner : std::uint8_t { mean, sum, signed_mean };

/// A vector for each field of its inputs, which are id features.
struct EmbeddingSpec {
  std::uint32_t dim = 0;
  Combiner combiner = Combiner::mean;
  /// The earlier embedding layer whose table it uses; empty if it has its own.
  std::string table;
  /// Rows start evenly spread within ± this.
  double init_range = 0.05;
  RowPolicy policy;
};

/// The weighted sum of the rows of all ids of its inputs. Rows start at zero.
struct LinearSpec {
  std::uint32_t units = 1;
  bool use_bias = true;
  RowPolicy policy;
};

/// A factorisation machine: the sum of the dot products of all pairs of its inputs' vectors.
struct FmSpec {};

/// DCN-v2: x ← x0 · (x·W + b) + x, `depth` times over, starting from its input x0.
struct CrossSpec {
  std::uint32_t depth = 1;
  /// W is a product of two matrices of this rank, if it is set.
  std::optional<std::uint32_t> rank;
};

/// DLRM: the dot product of each pair of its inputs' vectors.
struct DotInteractionSpec {};

struct ReshapeSpec {
  Shape shape;
};

struct RecurrentSpec {
  std::uint32_t units = 0;
  bool return_sequences = false;
};
struct LstmSpec : RecurrentSpec {};
struct GruSpec : RecurrentSpec {};

/// Over the last axis.
struct LayerNormSpec {
  double epsilon = 1e-3;
};

/// Of the last axis, over each slice.
struct BatchNormSpec {
  double momentum = 0.99;
  /// Whether the moving statistics start with less momentum, and so forget their first values.
  bool momentum_warmup = true;
  double epsilon = 1e-3;
};

/// (x - mean) / std, with one of each for all of the last axis or for each place on it.
struct RescaleSpec {
  std::vector<double> mean{0};
  std::vector<double> std{1};
};

/// Height, then width.
using Pair = std::array<std::uint32_t, 2>;

struct Padding {
  /// Keras's two, or as many zeros as are `given`.
  enum class Type : std::uint8_t { valid, same, given };

  Type type = Type::valid;
  Pair before{};
  Pair after{};
};

/// How a kernel moves over images of shape [height, width, channels].
struct Sliding {
  Pair size{};
  Pair strides{1, 1};
  Padding padding;
};

struct ConvolutionSpec {
  Sliding sliding;
  Pair dilation{1, 1};
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};
struct Conv2dSpec : ConvolutionSpec {
  std::uint32_t filters = 0;
};
struct DepthwiseConv2dSpec : ConvolutionSpec {
  std::uint32_t depth_multiplier = 1;
};

struct MaxPool2dSpec : Sliding {};
struct AveragePool2dSpec : Sliding {};
/// The mean over all axes but the last.
struct GlobalAveragePoolSpec {};

/// Repeats each pixel.
struct Upsample2dSpec {
  Pair size{2, 2};
};

/// Changes each image at random, in training only. The numbers are the most that it does.
struct AugmentSpec {
  bool flip_horizontal = false;
  bool flip_vertical = false;
  /// Shares of the image's size.
  double translate = 0;
  double zoom = 0;
  /// In degrees.
  double rotate = 0;
  /// Shares by which all values, and their distances from their mean, are scaled.
  double brightness = 0;
  double contrast = 0;
};

/// A single-shot detector's head. For each anchor of each of its inputs, which are feature maps of
/// one image, it gives four offsets and a logit for the background and for each class.
struct SsdSpec {
  /// Without the background. Reading the job takes it from the loss's target.
  std::uint32_t classes = 0;
  /// For each input, the sides of its square anchors, as shares of the image's shorter side.
  std::vector<std::vector<double>> sizes;
  /// Width over height. Each size has an anchor of each.
  std::vector<double> aspect_ratios{1, 2, 0.5};
  std::uint32_t kernel_size = 3;
  // What is reported.
  double min_score = 0.01;
  /// Of two boxes of a class that overlap by more than this, the weaker is dropped.
  double nms_overlap = 0.45;
  std::uint32_t max_boxes = 100;
};

/// A layer or a loss that the user's program has registered.
struct CustomSpec {
  std::string name;
  /// A JSON object.
  std::string options = "{}";
  /// Then its inputs are an output and its target, and its result is each example's loss.
  bool is_loss = false;
};

struct LayerSpec {
  std::string name;
  /// Names of features or earlier layers; never empty.
  std::vector<std::string> inputs;
  std::variant<DenseSpec, ActivationSpec, DropoutSpec, FlattenSpec, ConcatSpec, AddSpec,
               EmbeddingSpec, LinearSpec, FmSpec, CrossSpec, DotInteractionSpec, ReshapeSpec,
               LstmSpec, GruSpec, LayerNormSpec, BatchNormSpec, RescaleSpec, Conv2dSpec,
               DepthwiseConv2dSpec, MaxPool2dSpec, AveragePool2dSpec, GlobalAveragePoolSpec,
               Upsample2dSpec, AugmentSpec, SsdSpec, CustomSpec>
      kind;
  /// In place of the job's, for the layer's tensors and its table.
  std::optional<OptimizerSpec> optimizer;
  /// Its tensors keep their first values.
  bool frozen = false;
};

enum class LossType : std::uint8_t {
  softmax_cross_entropy,
  sigmoid_cross_entropy,
  mean_squared_error,
  ssd,
  custom,
  mean_absolute_error,
  huber
};

/// What training divides the weighted losses of a batch by: its examples, or their weights' sum.
enum class LossReduction : std::uint8_t { sum_over_batch_size, mean_with_sample_weight };

struct SsdLossSpec {
  /// An anchor that overlaps a box by this much is to find it.
  double match_overlap = 0.5;
  /// For each such anchor, so many of the background's worst count.
  double negatives_per_positive = 3;
  /// Of the offsets' loss, beside the classes'.
  double box_weight = 1;
};

struct LossSpec {
  LossType type = LossType::mean_squared_error;
  /// The layer that is judged: the last one unless the file names another.
  std::string input;
  /// A feature or a layer.
  std::string target;
  /// The number feature that weighs each example; empty if all weigh 1.
  std::string weight;
  /// What it is multiplied by in the model's loss.
  double factor = 1;
  LossReduction reduction = LossReduction::sum_over_batch_size;
  /// By the name of the target's class, in training only. The other classes weigh 1.
  std::map<std::string, double> class_weights;
  /// Whether predictions give its class, probabilities or number.
  bool predict = true;
  // Each of its own type.
  double delta = 1;
  SsdLossSpec ssd;
  CustomSpec custom{.is_loss = true};
};

enum class Metric : std::uint8_t {
  accuracy,
  mse,
  mae,
  auc,
  log_loss,
  precision,
  recall,
  calibration,
  map50,
  map,
  rmse,
  f1,
  pr_auc,
  top_k
};

struct ModelSpec {
  std::vector<LayerSpec> layers;
  /// The first. Its `weight` and `reduction` count for all.
  LossSpec loss;
  std::vector<LossSpec> other_losses;
  double l2 = 0;
  std::vector<Metric> metrics;
  /// The class that precision and its kin are of; empty to leave it to the names and counts.
  std::string positive;
  std::uint32_t top_k = 5;
  /// The layers that the model serves: the loss's input unless the file names others.
  std::vector<std::string> outputs;
};

}  // namespace holdfast
