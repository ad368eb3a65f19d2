#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "base/shape.h"

// A job file with every default filled in: plain values that any thread may read. The meaning of
// each key is in docs/job-file.md.

namespace holdfast {

/// Where a split's records are, by absolute paths or URLs. One of the first two is empty.
struct Source {
  /// Files, folders, globs and `name@N`, whose records hold every feature.
  std::vector<std::string> patterns;
  /// A file for each feature, by the feature's name.
  std::map<std::string, std::string> by_feature;
  /// The files that the survey found, encoded as data/listing.h says; null until then. It is no key
  /// of the job file, and travels in a Recipe.
  std::shared_ptr<const std::string> listing;

  bool empty() const { return patterns.empty() && by_feature.empty(); }
  bool operator==(const Source& other) const {
    return patterns == other.patterns && by_feature == other.by_feature;
  }
};

/// A part of the training data that is set aside for evaluation.
struct Holdout {
  enum class By : std::uint8_t { hash, last };

  double fraction = 0;
  By by = By::hash;
  /// The keys whose values are hashed. None means all that the features read.
  std::vector<std::string> keys;
};

enum class Encoding : std::uint8_t { utf8, utf16, latin1 };

/// How to read CSV and TSV files. What is not set is found out from each file.
struct TableSpec {
  /// The names of the columns, with ranges such as "I{1..13}" spelt out.
  std::vector<std::string> columns;
  /// Lines that begin with this are passed over, unless it is empty.
  std::string comment;
  /// Cells that stand for no value, besides empty ones.
  std::vector<std::string> missing;
  std::optional<char> delimiter;
  /// '.' or ','.
  std::optional<char> decimal;
  std::optional<bool> header;
  std::optional<Encoding> encoding;
  /// If not, a quote is an ordinary character.
  bool quotes = true;
};

/// Cuts the rows of a table into examples: `length` rows of the past, and the `horizon` after them.
struct WindowSpec {
  std::uint32_t length = 0;
  std::uint32_t horizon = 1;
  /// From one window to the next.
  std::uint32_t stride = 1;
  /// A column of numbers or dates; empty for the order of the files.
  std::string order_by;
  /// The columns that tell one series from another.
  std::vector<std::string> group_by;
};

/// The rows of a window that a feature reads: its past, the last of those, or its horizon.
enum class WindowRows : std::uint8_t { past, last, future };

struct DataSpec {
  Source train;
  Source eval;
  /// Counts only if `eval` is empty.
  std::optional<Holdout> holdout;
  bool shuffle = true;
  /// Whether lanes may begin to read in the middle of a file.
  bool split_files = true;
  /// In an epoch.
  std::uint64_t max_bad_records = 0;
  TableSpec table;
  std::optional<WindowSpec> window;

  bool has_eval() const { return !eval.empty() || holdout; }
};

enum class Transform : std::uint8_t { none, log1p, signed_log1p };
enum class Normalize : std::uint8_t { none, standard, min_max };

/// The first extent of a sequence's shape.
inline constexpr std::int64_t kAnyLength = -1;

inline bool is_sequence(const Shape& shape) {
  return !shape.empty() && shape.front() == kAnyLength;
}

enum class CalendarPart : std::uint8_t { hour, weekday, day, month, day_of_year };

struct NumberFeature {
  Shape shape;
  /// If there are any, the value is a date, and each of these gives a sine and a cosine.
  std::vector<CalendarPart> calendar;
  // Applied in this order.
  double divide_by = 1;
  Transform transform = Transform::none;
  Normalize normalize = Normalize::none;

  bool is_sequence() const { return holdfast::is_sequence(shape); }
};

struct ClassFeature {
  /// 0 if it is left to the data.
  std::uint32_t count = 0;
  /// What the data calls each class, in order. At most one of these two is given.
  std::vector<std::string> names;
  std::map<std::string, std::uint32_t> values;
};

/// What becomes of an image of another size: it is refused, stretched, scaled to cover the size and
/// cropped about its centre, or scaled to fit within it and padded with black.
enum class Resize : std::uint8_t { none, stretch, crop, pad };

/// Its shape is [height, width, channels].
struct ImageFeature {
  std::uint32_t height = 0;
  std::uint32_t width = 0;
  /// 1 or 3.
  std::uint32_t channels = 3;
  Resize resize = Resize::none;
  double divide_by = 1;
  /// Whether a batch also gets the files. It is no key of the job file: drawing sets it.
  bool keep_files = false;
};

inline constexpr std::uint32_t kMaxBoxClasses = 2000;

/// The objects in an image, under the keys of TensorFlow's Object Detection API.
struct BoxesFeature {
  /// Of the classes, without the background.
  std::uint32_t count = 0;
  /// At most one of these two is given. The first is an absolute path or a URL.
  std::string label_map;
  std::vector<std::string> names;
};

/// How the values of one key become ids: a field of an IdFeature, or a part of a cross.
struct IdSource {
  std::string key;
  std::vector<double> boundaries;
  std::string separator;
  /// A key, or empty.
  std::string weights;
  std::string space;
};

/// Any number of ids in each of its fields. There is a field for each key that it is read from, or
/// one in all if it is a cross.
struct IdFeature {
  /// Keys, or other id features of one field. Each combination of their values is an id.
  std::vector<std::string> cross;
  /// Rising. They turn a number into the id of its interval.
  std::vector<double> boundaries;
  /// Cuts a text into several values, unless it is empty.
  std::string separator;
  /// For each field, the key with a weight for each of its values. None means that all weigh 1.
  std::vector<std::string> weights;
  /// Equal values in one space are one id. If it is empty, a field's space is its key's name, and
  /// a cross's is the feature's.
  std::string space;
  /// What `cross` names. Reading the job looks them up, so that a cross needs no other feature.
  std::vector<IdSource> parts;
};

/// Copied from a record to its prediction, and never seen by the model.
struct PassthroughFeature {};

struct OnMissing {
  enum class Action : std::uint8_t { error, skip, fill };

  Action action = Action::error;
  double value = 0;

  bool operator==(const OnMissing&) const = default;
};

/// What the survey has found out from the training data.
struct Learnt {
  /// Of the classes.
  std::vector<std::string> names;
  /// What a label map numbers each of them.
  std::vector<std::int64_t> ids;
  /// Normalising gives (x - offset) / scale, with one of each for each place on the last axis.
  std::vector<double> offsets;
  std::vector<double> scales;
};

struct FeatureSpec {
  std::string name;
  std::variant<NumberFeature, ClassFeature, ImageFeature, PassthroughFeature, IdFeature,
               BoxesFeature>
      kind;
  /// The keys or columns that it is read from. None means the one of its own name.
  std::vector<std::string> from;
  /// Only with `data.window`.
  std::optional<WindowRows> rows;
  OnMissing on_missing;
  std::optional<Learnt> learnt;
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

struct ScheduleSpec {
  enum class Type : std::uint8_t { constant, exponential, cosine };

  Type type = Type::constant;
  double initial = 0;
  Step warmup_steps = 0;
  // Exponential.
  Step every_steps = 0;
  double factor = 1;
  bool staircase = false;
  // Cosine.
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

enum class Combiner : std::uint8_t { mean, sum };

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
  custom
};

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
  // Each of its own type.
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
  map
};

struct ModelSpec {
  std::vector<LayerSpec> layers;
  /// The first, which metrics and predictions go by. Its `weight` counts for all.
  LossSpec loss;
  std::vector<LossSpec> other_losses;
  double l2 = 0;
  std::vector<Metric> metrics;
  /// The layers that the model serves: the loss's input unless the file names others.
  std::vector<std::string> outputs;
};

enum class Mode : std::uint8_t { sync, async };

/// How a job ends when `train.max_seconds` have passed.
enum class OutOfTime : std::uint8_t { stop, finish };

enum class Strategy : std::uint8_t { automatic, parameter_server, allreduce };
enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };
enum class Precision : std::uint8_t { fp32, bf16 };

struct TrainSpec {
  std::uint32_t batch_size = 32;
  std::uint32_t slices = 2;
  /// At least one of `epochs` and `max_steps` is set.
  std::optional<std::uint64_t> epochs;
  std::optional<Step> max_steps;
  /// For each run of the job.
  std::optional<double> max_seconds;
  OutOfTime on_max_seconds = OutOfTime::stop;
  std::uint32_t threads = 1;
  Mode mode = Mode::sync;
  std::optional<Step> max_staleness;
  /// If it is automatic, the cluster decides: all-reduce where it has no servers.
  Strategy strategy = Strategy::automatic;
  DeviceChoice device = DeviceChoice::automatic;
  /// Of the factors in products and convolutions. Weights and sums stay fp32.
  Precision precision = Precision::fp32;

  bool operator==(const TrainSpec&) const = default;
};

struct EvalSpec {
  /// Evaluations during training. There are none unless one of the two is set.
  std::optional<Step> every_steps;
  std::optional<double> every_seconds;
  /// For each of those; 0 for all the data.
  std::uint64_t max_examples = 100'000;
  /// What makes one model better than another: "loss", or one of the model's metrics.
  std::string monitor = "loss";
  /// Training ends when so many `every_steps` evaluations in a row have not been better.
  std::optional<std::uint32_t> patience;
  double min_delta = 0;

  bool operator==(const EvalSpec&) const = default;
};

struct CheckpointSpec {
  /// At least one of the two is set.
  std::optional<double> every_seconds = 60;
  std::optional<Step> every_steps;
  std::uint32_t keep = 3;
  /// The most checkpoints over which the rows of one are spread.
  std::uint32_t max_chain = 16;
};

enum class Transport : std::uint8_t { automatic, tcp, mpi };

enum class GradientCompression : std::uint8_t { none, bf16 };

/// The `[cluster]` table: how replicas treat each other. Who they are is the ClusterSpec.
struct ClusterOptions {
  Transport transport = Transport::automatic;
  bool encrypt = true;
  /// Of the dense gradients that travel.
  GradientCompression compression = GradientCompression::none;
  /// Whether blocks may go from GPU to GPU through NCCL.
  bool nccl = true;
  std::uint32_t ps_copies = 1;
  /// A replica that says nothing for this long is given up.
  double timeout_seconds = 10;
  /// A worker that spends this long on one slice is restarted.
  double stuck_seconds = 120;
  /// The longest wait for something that the job cannot do without.
  double wait_seconds = 600;
  /// Crashes in a row after which a replica is retired, or a step is held to be at fault.
  std::uint32_t max_restarts = 5;
  /// What one server may spend on tables. If it is not set, the host's memory decides.
  std::optional<double> ps_memory_gb;
};

/// Where version 0 comes from, if not from the seed alone.
struct InitSpec {
  enum class Restore : std::uint8_t { all, weights };

  /// An absolute path or a URL; empty for none.
  std::string from;
  /// If it is not set, all that `from` holds.
  std::optional<Restore> restore;
  /// The steps that the optimizers have made before this job. It is found out, like Learnt.
  Step earlier_steps = 0;
};

struct Job {
  std::uint64_t seed = 0;
  DataSpec data;
  /// Sorted by name.
  std::vector<FeatureSpec> features;
  ModelSpec model;
  OptimizerSpec optimizer;
  InitSpec init;
  TrainSpec train;
  EvalSpec eval;
  CheckpointSpec checkpoint;
  ClusterOptions cluster;
  /// The job file names no `train.slices`, so a cluster of GPUs may choose them. It is not stored.
  bool has_default_slices = false;
};

inline bool evaluates_periodically(const Job& job) {
  return (job.eval.every_steps || job.eval.every_seconds) && job.data.has_eval();
}

}  // namespace holdfast
