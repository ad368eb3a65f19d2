#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compute/matrix.h"
#include "core/base/random.h"

namespace holdfast {

class ImageOps;
class SequenceOps;

/// Which factor of a matmul is transposed.
enum class Transpose : std::uint8_t { neither, left, right };

/// The inner dimension of a matmul. Aborts unless the three shapes fit each other.
inline std::size_t inner_extent(ConstMatrix left, ConstMatrix right, Transpose transpose,
                                ConstMatrix product) {
  const bool turn_left = transpose == Transpose::left;
  const bool turn_right = transpose == Transpose::right;
  const std::size_t inner = turn_left ? left.rows() : left.columns();
  expect(product.rows() == (turn_left ? left.columns() : left.rows()) &&
             product.columns() == (turn_right ? right.rows() : right.columns()) &&
             inner == (turn_right ? right.columns() : right.rows()),
         "the factors fit each other and their product");
  return inner;
}

/// Functions of one number, as Keras defines them.
enum class Nonlinearity : std::uint8_t {
  identity,
  relu,
  leaky_relu,
  elu,
  selu,
  gelu,
  silu,
  sigmoid,
  tanh,
  softplus
};

/// Whether the derivative cannot be computed from the function's result, so that its argument must
/// be kept.
constexpr bool slope_needs_argument(Nonlinearity function) {
  return function == Nonlinearity::gelu || function == Nonlinearity::silu;
}

/// y = function(x + bias), in every row.
struct ActivationOp {
  Nonlinearity function = Nonlinearity::identity;
  ConstMatrix x;
  /// Empty, or as long as a row.
  std::span<const float> bias;
  /// May be `x`, unless a gradient follows and `slope_needs_argument`.
  Matrix y;
};

/// The arguments of `Device::dropout` that say which elements it zeroes.
struct DropoutMask {
  double rate = 0;
  RandomKey key;
};

/// A matmul, an activation whose `x` is the product, and perhaps dropout of its `y` in place.
struct DenseOp {
  ConstMatrix x;
  ConstMatrix kernel;
  Matrix product;
  ActivationOp activation;
  std::optional<DropoutMask> dropout;
};

/// Cross-entropies take logits. Softmax has a term for each row, the others one for each element.
enum class Criterion : std::uint8_t {
  softmax_cross_entropy,
  sigmoid_cross_entropy,
  squared_error,
  absolute_error,
  /// Half the squared error up to an error of `delta`, and a straight line beyond.
  huber,
  /// The output is the term, whatever the target.
  value
};

/// `scale` times the sum of a criterion's terms.
struct LossOp {
  Criterion criterion = Criterion::squared_error;
  ConstMatrix output;
  ConstMatrix target;
  double scale = 1;
  /// In the host's memory. If there are any, the rows are split into as many equal runs, and each
  /// run's terms are multiplied by its weight.
  std::span<const float> weights;
  /// Each is overwritten, or empty if nobody needs it.
  std::span<float> output_gradient;
  std::span<float> target_gradient;
  /// Whether the result is added to the device's loss, which it otherwise replaces.
  bool adds = false;
  float delta = 1;
};

/// Names the rows of a table that make up each of a batch's vectors, in the host's memory.
struct Bags {
  /// How many rows each field has, example after example.
  std::span<const std::uint32_t> lengths;
  /// This many consecutive fields make one bag.
  std::size_t fields_per_bag = 1;
  /// The rows' indices in the table, field after field.
  std::span<const std::uint32_t> places;
  /// One for each place, or none if all weigh 1.
  std::span<const float> weights;
  /// Whether a bag's weighted sum is divided by the sum of its weights' magnitudes. If that is 0,
  /// so is the mean.
  bool is_mean = false;
  /// Whether the weights keep their signs in that divisor.
  bool is_signed = false;

  float share_of_divisor(float weight) const { return is_signed || weight > 0 ? weight : -weight; }
};

/// Each row of `x` is a list of two or more vectors of `width` floats.
struct Vectors {
  ConstMatrix x;
  std::size_t width = 0;

  std::size_t count() const { return x.columns() / width; }
};

/// Floats in a device's memory. They start at zero.
class DeviceArray {
 public:
  virtual ~DeviceArray() = default;
  virtual std::span<float> values() = 0;
};

/// Identifies a download, and all downloads before it.
enum class DownloadTicket : std::uint64_t {};

/// The arithmetic that layers are written against. Spans of floats lie in the device's arrays, at
/// any alignment. Other spans are in the host's memory, and are free again when the call returns.
/// Results overwrite their destination and depend on the arguments' values alone. Calls take effect
/// in order, though perhaps after they have returned. One thread at a time may use a device, and it
/// need not be the thread that made it.
class Device {
 public:
  virtual ~Device() = default;

  virtual ImageOps& images() = 0;
  virtual SequenceOps& sequences() = 0;

  /// If true, any memory of the host will do for its arrays. If false, the host cannot touch them.
  virtual bool is_host() const = 0;
  /// Throws Error if the memory cannot be had. The device must outlive it.
  virtual std::unique_ptr<DeviceArray> allocate(std::size_t count) = 0;

  /// Copies from the host's memory, which is free again on return.
  virtual void upload(std::span<const float> from, std::span<float> to) = 0;
  /// Like `upload`, but it may overtake earlier calls, so no unfinished call may use `to`.
  virtual void upload_ahead(std::span<const float> from, std::span<float> to) = 0;
  /// Sends a copy of `values` ahead, replacing any earlier copy of this vector. Only the last few
  /// are kept. Any thread may call `stage` and `unstage`, during any other call.
  virtual void stage(const std::vector<float>& /*values*/) {}
  virtual void unstage(const std::vector<float>& /*values*/) {}
  /// If the vector is staged, this fills `to` from the start of that copy, and unstages it.
  virtual bool take_staged(const std::vector<float>& /*values*/, std::span<float> /*to*/) {
    return false;
  }
  /// Starts a copy into the host's memory, which overlaps later calls. Neither span may change
  /// until the ticket is awaited.
  virtual DownloadTicket download(std::span<const float> from, std::span<float> to) = 0;
  /// Blocks until the download, and all calls before it, have finished.
  virtual void await(DownloadTicket ticket) = 0;

  /// Promises that `values`, which lie outside the device's own arrays, do not change until the
  /// next call of `hold`. The device may cache its conversions of them for that long.
  virtual void hold(std::span<const float> /*values*/) {}

  /// The first matmul of each shape may prepare a kernel, and throws Error if it cannot.
  virtual void matmul(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product) = 0;

  /// A device may fuse the three, with the same result.
  virtual void dense(const DenseOp& step) {
    matmul(step.x, step.kernel, Transpose::neither, step.product);
    activate(step.activation);
    const std::span<float> y = step.activation.y.values();
    if (step.dropout) dropout(y, step.dropout->rate, step.dropout->key, y);
  }

  virtual void activate(const ActivationOp& step) = 0;
  /// Turns the gradient of a finished step's `y` into that of its `x`, in place. `bias_gradient` is
  /// as long as the bias, or empty.
  virtual void activation_gradient(const ActivationOp& step, Matrix gradient,
                                   std::span<float> bias_gradient) = 0;

  /// The softmax of each row.
  virtual void softmax(ConstMatrix x, Matrix y) = 0;
  /// Turns the gradient of a softmax `y` into that of its argument, in place.
  virtual void softmax_gradient(ConstMatrix y, Matrix gradient) = 0;

  /// Zeroes elements with probability `rate` and divides the rest by 1 - `rate`. The key and the
  /// index decide which, so the same call serves the backward pass. At most 2^32 elements.
  virtual void dropout(std::span<const float> x, double rate, RandomKey key,
                       std::span<float> y) = 0;

  virtual void score(const LossOp& scoring) = 0;
  /// The loss that the last `score` left. It waits for no later call.
  virtual double loss() = 0;

  /// Each row of `y` is an example, and gets the vectors of its bags from column `first` on.
  virtual void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y) = 0;
  /// The backward pass of `gather`: adds the gradient of its `y` to `table_gradient`.
  virtual void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first,
                       Matrix table_gradient) = 0;

  /// The dot product of each pair of an example's vectors: (1, 0), (2, 0), (2, 1), (3, 0) and so
  /// on.
  virtual void pair_dots(const Vectors& vectors, Matrix y) = 0;
  virtual void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient,
                                  Matrix x_gradient) = 0;
  /// The sum of an example's `pair_dots`, in time linear in the number of vectors.
  virtual void pair_sum(const Vectors& vectors, Matrix y) = 0;
  virtual void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient,
                                 Matrix x_gradient) = 0;

  virtual void zero(std::span<float> values) = 0;
  virtual void copy(std::span<const float> from, std::span<float> to) = 0;
  /// Copies all of `part` into the columns of `whole` from `first` on.
  virtual void insert_columns(ConstMatrix part, std::size_t first, Matrix whole) = 0;
  /// Fills `part` with the columns of `whole` from `first` on.
  virtual void extract_columns(ConstMatrix whole, std::size_t first, Matrix part) = 0;
  /// `sum` may be `a` or `b`.
  virtual void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) = 0;
  /// a·b + c, element by element. `c` may be empty, and `result` may be any of the three.
  virtual void multiply_add(std::span<const float> a, std::span<const float> b,
                            std::span<const float> c, std::span<float> result) = 0;
};

}  // namespace holdfast
