#pragma once

// Holdfast's public interface: layers, losses and readers in C++, in a program of your own that has
// the whole command line. docs/extending.md is the manual.
//
// Objects of your classes are made many times and in many processes, and each is used by one thread
// at a time. To refuse something, throw: the command fails with the message and the class's name.
// A reference or a span that you are given lasts for that call, unless its comment says otherwise.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <istream>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast::api {

/// Of one example, outermost first. It is never empty: a single number is {1}.
using Shape = std::vector<std::int64_t>;

/// In row-major order. Those of a batch lie example after example.
using Floats = std::span<const float>;

/// The `options` table of a layer or a loss. A value of another type is refused, and so is a key
/// that is absent and has no fallback, or that the constructor never asks for.
class Options {
 public:
  virtual ~Options() = default;

  virtual bool has(std::string_view key) = 0;
  virtual bool flag(std::string_view key) = 0;
  virtual std::int64_t integer(std::string_view key) = 0;
  virtual double number(std::string_view key) = 0;
  virtual std::string text(std::string_view key) = 0;
  /// A single value counts as a list of one.
  virtual std::vector<std::int64_t> integers(std::string_view key) = 0;
  virtual std::vector<double> numbers(std::string_view key) = 0;

  bool flag(std::string_view key, bool fallback) { return has(key) ? flag(key) : fallback; }
  std::int64_t integer(std::string_view key, std::int64_t fallback) {
    return has(key) ? integer(key) : fallback;
  }
  double number(std::string_view key, double fallback) { return has(key) ? number(key) : fallback; }
  std::string text(std::string_view key, std::string_view fallback) {
    return has(key) ? text(key) : std::string(fallback);
  }
};

// Layers.

/// As in Keras. The random ones need two or more axes, of which the last two are inputs and
/// outputs.
enum class Initializer : std::uint8_t {
  zeros,
  ones,
  glorot_uniform,
  glorot_normal,
  he_uniform,
  he_normal
};

/// What a layer's constructor is told, and where it declares its output and its tensors.
class LayerSetup {
 public:
  virtual ~LayerSetup() = default;

  virtual Options& options() = 0;
  /// One or more, in the order of the layer's `input`.
  virtual const std::vector<Shape>& input_shapes() const = 0;

  /// Every layer must call it.
  virtual void set_output_shape(Shape shape) = 0;
  /// Each adds a trained tensor, LAYER.`name`, and returns its place in `Pass::tensors`: 0, 1 and
  /// so on. A name is letters, digits and underscores. `model.l2` applies to kernels alone.
  virtual std::size_t add_kernel(std::string_view name, Shape shape, Initializer initializer) = 0;
  virtual std::size_t add_bias(std::string_view name, Shape shape, Initializer initializer) = 0;
};

/// Each value is a function of the seed and its index alone, so `backward` can draw again what
/// `forward` drew. Use an index for one purpose only.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : seed_(seed) {}

  std::uint64_t bits(std::uint64_t index) const;
  /// In [0, 1).
  float uniform(std::uint64_t index) const;
  /// Of mean 0 and variance 1.
  float normal(std::uint64_t index) const;

 private:
  std::uint64_t seed_;
};

/// A batch on its way through a layer. In training it is one slice.
struct Pass {
  /// At least 1.
  std::size_t examples = 0;
  std::span<const Floats> inputs;
  std::span<const Floats> tensors;
  /// False in evaluation and prediction.
  bool training = false;
  /// The layer has `frozen = true`, so its tensors keep their values.
  bool frozen = false;
  /// For use in training. It differs by job seed, layer and slice, and is the same in a replay.
  Random random;
};

/// The loss's gradient by each of a layer's values, in that value's shape.
struct Gradients {
  Floats output;
  /// For the layer to fill, as sums over the examples. All are there, and start at zero.
  std::span<const std::span<float>> inputs;
  std::span<const std::span<float>> tensors;
  /// If false, `inputs` may be left alone to save time. So may `tensors` in a frozen pass.
  bool needs_inputs = true;
};

/// Its constructor takes a `LayerSetup&`.
class Layer {
 public:
  virtual ~Layer() = default;

  /// `output` starts at zero.
  virtual void forward(const Pass& pass, std::span<float> output) = 0;
  /// Follows the `forward` of the same pass, whose by-products the layer may have kept.
  virtual void backward(const Pass& pass, const Gradients& gradients) = 0;
};

// Losses.

/// What a loss's constructor is told.
class LossSetup {
 public:
  virtual ~LossSetup() = default;

  virtual Options& options() = 0;
  /// The two may differ. A class is one-hot.
  virtual const Shape& output_shape() const = 0;
  virtual const Shape& target_shape() const = 0;
};

/// Its constructor takes a `LossSetup&`.
class Loss {
 public:
  virtual ~Loss() = default;

  /// Returns one example's loss, and fills its `gradient` by `output`, which starts at zero.
  virtual float compute(Floats output, Floats target, std::span<float> gradient) = 0;
};

// Readers.

/// Takes the values of one record, and copies them. A key holds values of one type, and each call
/// appends to them. A key that gets none is missing from the record.
class Record {
 public:
  virtual ~Record() = default;

  virtual void add_numbers(std::string_view key, Floats values) = 0;
  virtual void add_integers(std::string_view key, std::span<const std::int64_t> values) = 0;
  /// One value: a text, or a JPEG or PNG file.
  virtual void add_bytes(std::string_view key, std::string_view value) = 0;
  /// The record is damaged, and counts against `data.max_bad_records`.
  virtual void reject(std::string_view reason) = 0;

  void add_number(std::string_view key, float value) { add_numbers(key, {&value, 1}); }
  void add_integer(std::string_view key, std::int64_t value) { add_integers(key, {&value, 1}); }
};

/// Reads one file from its start. Its constructor takes a `std::istream&` with the file's content,
/// inflated if need be, which outlives the reader. Let the stream's exceptions pass.
///
/// The class also has `static bool recognises(std::string_view head)`, which gets the first 4,096
/// bytes of that content, or all of a shorter file.
class Reader {
 public:
  virtual ~Reader() = default;

  /// Gives the next record its values, or returns false at the end.
  virtual bool next(Record& record) = 0;
};

/// A reader that lets lanes share a file, and shuffle all over it. A compressed file cannot seek,
/// and for it these two are never called.
class SeekableReader : public Reader {
 public:
  /// Of the records in the file, with the damaged ones.
  virtual std::uint64_t count() = 0;
  /// Makes `next` go on at this record, counting from 0.
  virtual void seek(std::uint64_t record) = 0;
};

// The program.

class Registry {
 public:
  using MakeLayer = std::function<std::unique_ptr<Layer>(LayerSetup&)>;
  using MakeLoss = std::function<std::unique_ptr<Loss>(LossSetup&)>;
  using MakeReader = std::function<std::unique_ptr<Reader>(std::istream&)>;
  using Recognises = std::function<bool(std::string_view head)>;

  virtual ~Registry() = default;

  /// `name` is the `class` of a layer or a loss of the type `custom`.
  template <std::derived_from<Layer> Class>
  void add_layer(std::string_view name) {
    add(name, MakeLayer([](LayerSetup& setup) { return std::make_unique<Class>(setup); }));
  }
  template <std::derived_from<Loss> Class>
  void add_loss(std::string_view name) {
    add(name, MakeLoss([](LossSetup& setup) { return std::make_unique<Class>(setup); }));
  }
  /// `name` is for messages. Readers are asked in this order, and before the built-in formats.
  template <std::derived_from<Reader> Class>
  void add_reader(std::string_view name) {
    add(name, Class::recognises, [](std::istream& file) { return std::make_unique<Class>(file); });
  }

 private:
  virtual void add(std::string_view name, MakeLayer make) = 0;
  virtual void add(std::string_view name, MakeLoss make) = 0;
  virtual void add(std::string_view name, Recognises recognises, MakeReader make) = 0;
};

/// You define this, beside `main`. A process calls it when it first needs a class.
void register_classes(Registry& registry);

/// The `holdfast` command line. Pass it the arguments of `main`, and return its exit status. Each
/// replica is your program started again, so `main` must let unknown arguments reach this call.
int run(int argc, const char* const* argv);

/// Compares the gradients of the job's custom layers and losses with finite differences, and sees
/// whether they repeat themselves. Reads no data. Prints its findings, and returns an exit status.
int check_gradients(std::string_view job_file);

}  // namespace holdfast::api
