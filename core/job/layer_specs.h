#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/base/shape.h"
#include "core/job/data_spec.h"
#include "core/job/optimizer_spec.h"

// The types of layer, as a job file knows them. Each is a struct with a `kType`, a field for each
// key, and a `describe` that names the keys, and is listed in LayerKind at the end. Its shapes and
// arithmetic are in model/layers/.
//
// `describe` gets the LayerKeys of layer_schema.cc, and both reads and writes the keys. It is a
// template so that this header, which nearly everything includes, does not need the parser.

namespace holdfast {

/// What code outside a layer needs to know about its type. No property has a default, so a new type
/// must state each.
struct LayerType {
  /// `id_features` is one or more of those, which the layer looks up in a table.
  enum class Inputs : std::uint8_t { one, one_or_more, two_or_more, id_features };

  /// How the values of the result relate to those of the inputs.
  enum class Effect : std::uint8_t {
    /// They are the input's own memory, in another shape.
    view,
    /// They are copies, at other positions.
    copy,
    /// Outside training they are the input's.
    mask,
    /// Each is computed for the input value at the same position.
    elementwise,
    other
  };

  constexpr LayerType(std::string_view name, Inputs inputs, Effect effect)
      : name(name), inputs(inputs), effect(effect) {}

  bool has_table() const { return inputs == Inputs::id_features; }
  bool is_view() const { return effect == Effect::view; }
  /// Whether every value of the result is a value of an input, in training too.
  bool only_moves_values() const { return is_view() || effect == Effect::copy; }
  /// Whether a probability or a logit is still one after the layer.
  bool keeps_meaning() const { return only_moves_values() || effect == Effect::mask; }
  /// Whether each value of the result belongs to the same position of the inputs.
  bool keeps_order() const {
    return is_view() || effect == Effect::mask || effect == Effect::elementwise;
  }

  /// The layer's `type` in a job file.
  std::string_view name;
  Inputs inputs;
  Effect effect;
};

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

struct DenseSpec {
  static constexpr LayerType kType{"dense", LayerType::Inputs::one, LayerType::Effect::other};

  std::uint32_t units = 0;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;

  void describe(auto& keys) {
    keys.required("units", units, keys.kSize);
    keys.optional("activation", activation, keys.kActivation);
    keys.optional("use_bias", use_bias, keys.kFlag);
    keys.optional("kernel_initializer", kernel_initializer, keys.kInitializer);
    keys.own_optimizer();
  }
};

struct ActivationSpec {
  static constexpr LayerType kType{"activation", LayerType::Inputs::one,
                                   LayerType::Effect::elementwise};

  Activation activation = Activation::linear;

  void describe(auto& keys) { keys.required("activation", activation, keys.kActivation); }
};

struct DropoutSpec {
  static constexpr LayerType kType{"dropout", LayerType::Inputs::one, LayerType::Effect::mask};

  double rate = 0;

  void describe(auto& keys) { keys.required("rate", rate, keys.kBelowOne); }
};

struct FlattenSpec {
  static constexpr LayerType kType{"flatten", LayerType::Inputs::one, LayerType::Effect::view};

  static void describe(auto& /*keys*/) {}
};

struct ConcatSpec {
  static constexpr LayerType kType{"concat", LayerType::Inputs::two_or_more,
                                   LayerType::Effect::copy};

  static void describe(auto& /*keys*/) {}
};

struct AddSpec {
  static constexpr LayerType kType{"add", LayerType::Inputs::two_or_more,
                                   LayerType::Effect::elementwise};

  static void describe(auto& /*keys*/) {}
};

/// When an id gets a row, and when it loses it.
struct RowPolicy {
  std::uint32_t min_count = 1;
  std::optional<std::uint32_t> expire_after_steps;

  void describe(auto& keys) {
    keys.optional("min_count", min_count, keys.whole(1, 1U << 30U));
    keys.optional("expire_after_steps", expire_after_steps, keys.whole(1, 1U << 30U));
  }
};

/// `mean` divides by the sum of the weights' magnitudes, and `signed_mean` by their plain sum.
enum class Combiner : std::uint8_t { mean, sum, signed_mean };

/// A vector for each field of its inputs, which are id features.
struct EmbeddingSpec {
  static constexpr LayerType kType{"embedding", LayerType::Inputs::id_features,
                                   LayerType::Effect::other};

  std::uint32_t dim = 0;
  Combiner combiner = Combiner::mean;
  /// The earlier embedding layer whose table it uses; empty if it has its own.
  std::string table;
  /// A new row is drawn uniformly from ± this range.
  double init_range = 0.05;
  RowPolicy policy;

  void describe(auto& keys) {
    keys.omit_if_default("table", table, keys.kName);
    if (table.empty()) {
      keys.required("dim", dim, keys.kSize);
    } else {
      keys.optional("dim", dim, keys.kSize);
    }
    keys.optional("combiner", combiner, keys.kCombiner);
    keys.only_if(table.empty(), "a layer that uses another's table", [&] {
      keys.optional("init_range", init_range, keys.kNotNegative);
      policy.describe(keys);
      keys.own_optimizer();
    });
  }
};

/// The weighted sum of the rows of all ids of its inputs. Rows start at zero.
struct LinearSpec {
  static constexpr LayerType kType{"linear", LayerType::Inputs::id_features,
                                   LayerType::Effect::other};

  std::uint32_t units = 1;
  bool use_bias = true;
  RowPolicy policy;

  void describe(auto& keys) {
    keys.optional("units", units, keys.kSize);
    keys.optional("use_bias", use_bias, keys.kFlag);
    policy.describe(keys);
    keys.own_optimizer();
  }
};

/// A factorisation machine: the sum of the dot products of all pairs of its inputs' vectors.
struct FmSpec {
  static constexpr LayerType kType{"fm", LayerType::Inputs::one_or_more, LayerType::Effect::other};

  static void describe(auto& /*keys*/) {}
};

/// DCN-v2: x ← x0 · (x·W + b) + x, `depth` times over, starting from its input x0.
struct CrossSpec {
  static constexpr LayerType kType{"cross", LayerType::Inputs::one, LayerType::Effect::other};

  std::uint32_t depth = 1;
  /// W is a product of two matrices of this rank, if it is set.
  std::optional<std::uint32_t> rank;

  void describe(auto& keys) {
    keys.optional("depth", depth, keys.whole(1, 64));
    keys.optional("rank", rank, keys.kSize);
    keys.own_optimizer();
  }
};

/// DLRM: the dot product of each pair of its inputs' vectors.
struct DotInteractionSpec {
  static constexpr LayerType kType{"dot_interaction", LayerType::Inputs::one_or_more,
                                   LayerType::Effect::other};

  static void describe(auto& /*keys*/) {}
};

struct ReshapeSpec {
  static constexpr LayerType kType{"reshape", LayerType::Inputs::one, LayerType::Effect::view};

  Shape shape;

  void describe(auto& keys) { keys.required("shape", shape, keys.list_of(keys.kSize)); }
};

struct RecurrentSpec {
  std::uint32_t units = 0;
  bool return_sequences = false;

  void describe(auto& keys) {
    keys.required("units", units, keys.kSize);
    keys.optional("return_sequences", return_sequences, keys.kFlag);
    keys.own_optimizer();
  }
};

struct LstmSpec : RecurrentSpec {
  static constexpr LayerType kType{"lstm", LayerType::Inputs::one, LayerType::Effect::other};
};

struct GruSpec : RecurrentSpec {
  static constexpr LayerType kType{"gru", LayerType::Inputs::one, LayerType::Effect::other};
};

/// Normalises over the last axis.
struct LayerNormSpec {
  static constexpr LayerType kType{"layer_norm", LayerType::Inputs::one,
                                   LayerType::Effect::elementwise};

  double epsilon = 1e-3;

  void describe(auto& keys) {
    keys.optional("epsilon", epsilon, keys.kPositive);
    keys.own_optimizer();
  }
};

/// Normalises each channel (the last axis) by its moments over a slice.
struct BatchNormSpec {
  static constexpr LayerType kType{"batch_norm", LayerType::Inputs::one,
                                   LayerType::Effect::elementwise};

  double momentum = 0.99;
  /// Whether the moving statistics start with less momentum, and so forget their first values.
  bool momentum_warmup = true;
  double epsilon = 1e-3;

  void describe(auto& keys) {
    keys.optional("momentum", momentum, keys.kFraction);
    keys.optional("momentum_warmup", momentum_warmup, keys.kFlag);
    keys.optional("epsilon", epsilon, keys.kPositive);
    keys.own_optimizer();
  }
};

/// (x - mean) / std, with one of each for all of the last axis or for each place on it.
struct RescaleSpec {
  static constexpr LayerType kType{"rescale", LayerType::Inputs::one,
                                   LayerType::Effect::elementwise};

  std::vector<double> mean{0};
  std::vector<double> std{1};

  void describe(auto& keys) {
    keys.optional("mean", mean, keys.list_of(keys.real(-1e30, 1e30)));
    keys.optional("std", std, keys.list_of(keys.kPositive));
  }
};

/// Height, then width.
using Pair = std::array<std::uint32_t, 2>;

struct Padding {
  /// `valid` and `same` are Keras's. With `given`, the zeros are `before` and `after`.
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

  void describe_convolution(auto& keys) {
    keys.required("kernel_size", sliding.size, keys.kPair);
    keys.optional("strides", sliding.strides, keys.kPair);
    keys.optional("padding", sliding.padding, keys.kPadding);
    keys.optional("dilation_rate", dilation, keys.kPair);
    keys.optional("activation", activation, keys.kActivation);
    keys.optional("use_bias", use_bias, keys.kFlag);
    keys.optional("kernel_initializer", kernel_initializer, keys.kInitializer);
    keys.own_optimizer();
  }
};

struct Conv2dSpec : ConvolutionSpec {
  static constexpr LayerType kType{"conv2d", LayerType::Inputs::one, LayerType::Effect::other};

  std::uint32_t filters = 0;

  void describe(auto& keys) {
    keys.required("filters", filters, keys.kSize);
    describe_convolution(keys);
  }
};

struct DepthwiseConv2dSpec : ConvolutionSpec {
  static constexpr LayerType kType{"depthwise_conv2d", LayerType::Inputs::one,
                                   LayerType::Effect::other};

  std::uint32_t depth_multiplier = 1;

  void describe(auto& keys) {
    keys.optional("depth_multiplier", depth_multiplier, keys.kSize);
    describe_convolution(keys);
  }
};

struct PoolSpec : Sliding {
  void describe(auto& keys) {
    if (keys.lacks("pool_size")) size = {2, 2};
    keys.optional("pool_size", size, keys.kPair);
    if (keys.lacks("strides")) strides = size;
    keys.optional("strides", strides, keys.kPair);
    keys.optional("padding", padding, keys.kPadding);
  }
};

struct MaxPool2dSpec : PoolSpec {
  static constexpr LayerType kType{"max_pool2d", LayerType::Inputs::one, LayerType::Effect::other};
};

struct AveragePool2dSpec : PoolSpec {
  static constexpr LayerType kType{"average_pool2d", LayerType::Inputs::one,
                                   LayerType::Effect::other};
};

/// The mean over all axes but the last.
struct GlobalAveragePoolSpec {
  static constexpr LayerType kType{"global_average_pool", LayerType::Inputs::one,
                                   LayerType::Effect::other};

  static void describe(auto& /*keys*/) {}
};

/// Repeats each pixel.
struct Upsample2dSpec {
  static constexpr LayerType kType{"upsample2d", LayerType::Inputs::one, LayerType::Effect::other};

  Pair size{2, 2};

  void describe(auto& keys) { keys.optional("size", size, keys.kPair); }
};

/// Changes each image at random, in training only. Each number is the largest change.
struct AugmentSpec {
  static constexpr LayerType kType{"augment", LayerType::Inputs::one, LayerType::Effect::other};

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

  void describe(auto& keys) {
    keys.optional("flip_horizontal", flip_horizontal, keys.kFlag);
    keys.optional("flip_vertical", flip_vertical, keys.kFlag);
    keys.optional("translate", translate, keys.kFraction);
    keys.optional("zoom", zoom, keys.kBelowOne);
    keys.optional("rotate", rotate, keys.real(0, 180));
    keys.optional("brightness", brightness, keys.kFraction);
    keys.optional("contrast", contrast, keys.kFraction);
  }
};

/// A single-shot detector's head. For each anchor of each of its inputs, which are feature maps of
/// one image, it gives four offsets and a logit for the background and for each class.
struct SsdSpec {
  static constexpr LayerType kType{"ssd", LayerType::Inputs::one_or_more, LayerType::Effect::other};

  /// The number of classes without the background. Reading the job takes it from the loss's target.
  std::uint32_t classes = 0;
  /// For each input, the sides of its square anchors, as shares of the image's shorter side.
  std::vector<std::vector<double>> sizes;
  /// Width over height. Each size has an anchor of each.
  std::vector<double> aspect_ratios{1, 2, 0.5};
  std::uint32_t kernel_size = 3;
  // These three only decide which boxes are reported.
  double min_score = 0.01;
  /// Of two boxes of a class that overlap by more than this, the weaker is dropped.
  double nms_overlap = 0.45;
  std::uint32_t max_boxes = 100;

  void describe(auto& keys) {
    keys.optional("classes", classes, keys.whole(1, kMaxBoxClasses));
    keys.optional("sizes", sizes, keys.list_of(keys.list_of(keys.real(0.001, 4))));
    keys.optional("aspect_ratios", aspect_ratios, keys.list_of(keys.real(0.01, 100)));
    keys.optional("kernel_size", kernel_size, keys.whole(1, 15));
    keys.optional("min_score", min_score, keys.kFraction);
    keys.optional("nms_overlap", nms_overlap, keys.kFraction);
    keys.optional("max_boxes", max_boxes, keys.whole(1, 10'000));
    keys.own_optimizer();
  }
};

/// A layer or a loss that the user's program has registered.
struct CustomSpec {
  static constexpr LayerType kType{"custom", LayerType::Inputs::one_or_more,
                                   LayerType::Effect::other};

  std::string name;
  /// A JSON object.
  std::string options = "{}";
  /// A loss's inputs are an output and its target, and its result is each example's loss.
  bool is_loss = false;

  void describe(auto& keys) {
    keys.user_class(*this);
    keys.own_optimizer();
  }
};

/// Every type of layer, in the order in which messages list them.
using LayerKind =
    std::variant<DenseSpec, ActivationSpec, DropoutSpec, FlattenSpec, ConcatSpec, AddSpec,
                 EmbeddingSpec, LinearSpec, FmSpec, CrossSpec, DotInteractionSpec, ReshapeSpec,
                 LstmSpec, GruSpec, LayerNormSpec, BatchNormSpec, RescaleSpec, Conv2dSpec,
                 DepthwiseConv2dSpec, MaxPool2dSpec, AveragePool2dSpec, GlobalAveragePoolSpec,
                 Upsample2dSpec, AugmentSpec, SsdSpec, CustomSpec>;

struct LayerSpec {
  std::string name;
  /// Names of features or earlier layers; never empty.
  std::vector<std::string> inputs;
  LayerKind kind;
  /// Replaces the job's optimizer for the layer's tensors and its table.
  std::optional<OptimizerSpec> optimizer;
  /// Its tensors keep their first values.
  bool frozen = false;

  const LayerType& type() const;
};

}  // namespace holdfast
