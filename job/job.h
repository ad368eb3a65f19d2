#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "base/shape.h"

// A job file with every default filled in: plain values that any thread may read. The meaning of
// each key is in docs/job-file.md.

namespace holdfast {

/// The absolute path of the file that holds each feature, by the feature's name.
using Source = std::map<std::string, std::string>;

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
};

struct DataSpec {
  Source train;
  /// Empty if the job has no evaluation data.
  Source eval;
  bool shuffle = true;
  /// Whether lanes may begin to read in the middle of a file.
  bool split_files = true;
  TableSpec table;
};

struct NumberFeature {
  Shape shape;
  double divide_by = 1;
};

struct ClassFeature {
  std::uint32_t count = 0;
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
};

struct FeatureSpec {
  std::string name;
  std::variant<NumberFeature, ClassFeature> kind;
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
  zeros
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

struct LayerSpec {
  std::string name;
  /// Names of features or earlier layers; never empty.
  std::vector<std::string> inputs;
  std::variant<DenseSpec, ActivationSpec, DropoutSpec, FlattenSpec, ConcatSpec, AddSpec> kind;
};

enum class LossType : std::uint8_t {
  softmax_cross_entropy,
  sigmoid_cross_entropy,
  mean_squared_error
};

struct LossSpec {
  LossType type = LossType::mean_squared_error;
  /// The layer that is judged: the last one unless the file names another.
  std::string input;
  /// A feature or a layer.
  std::string target;
};

enum class Metric : std::uint8_t { accuracy, mse, mae };

struct ModelSpec {
  std::vector<LayerSpec> layers;
  LossSpec loss;
  double l2 = 0;
  std::vector<Metric> metrics;
  /// The layers that the model serves: the loss's input unless the file names others.
  std::vector<std::string> outputs;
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
  enum class Type : std::uint8_t { sgd, adam, adamw, adagrad, rmsprop };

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
  std::optional<double> clip_norm;
  std::optional<double> clip_value;
};

enum class Mode : std::uint8_t { sync, async };

/// How a job ends when `train.max_seconds` have passed.
enum class OutOfTime : std::uint8_t { stop, finish };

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
};

enum class Transport : std::uint8_t { automatic, tcp };

/// The `[cluster]` table: how replicas treat each other. Who they are is the ClusterSpec.
struct ClusterOptions {
  Transport transport = Transport::automatic;
  bool encrypt = true;
  std::uint32_t ps_copies = 1;
  /// A replica that says nothing for this long is given up.
  double timeout_seconds = 10;
  /// A worker that spends this long on one slice is restarted.
  double stuck_seconds = 120;
  /// The longest wait for something that the job cannot do without.
  double wait_seconds = 600;
  /// Crashes in a row after which a replica is retired, or a step is held to be at fault.
  std::uint32_t max_restarts = 5;
};

struct Job {
  std::uint64_t seed = 0;
  DataSpec data;
  /// Sorted by name.
  std::vector<FeatureSpec> features;
  ModelSpec model;
  OptimizerSpec optimizer;
  TrainSpec train;
  EvalSpec eval;
  CheckpointSpec checkpoint;
  ClusterOptions cluster;
};

inline bool evaluates_periodically(const Job& job) {
  return (job.eval.every_steps || job.eval.every_seconds) && !job.data.eval.empty();
}

}  // namespace holdfast
