// Classes for the tests, which misbehave on request.

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "include/holdfast/holdfast.h"

namespace holdfast::api {
namespace {

/// The dense layer without a bias, over the sum of its inputs. `fault` says how it goes wrong.
class Product final : public Layer {
 public:
  explicit Product(LayerSetup& setup)
      : width_(setup.input_shapes().front().back()),
        units_(setup.options().integer("units")),
        fault_(setup.options().text("fault", "")),
        noise_(static_cast<float>(setup.options().number("noise", 0))) {
    if (fault_ == "odd throw") throw 7;
    if (fault_ != "no shape") setup.set_output_shape({units_});
    setup.add_kernel("kernel", {width_, units_}, Initializer::glorot_uniform);
    if (fault_ == "twice") setup.add_bias("kernel", {1}, Initializer::zeros);
    if (fault_ == "dotted") setup.add_bias("a.b", {1}, Initializer::zeros);
    if (fault_ == "random bias") setup.add_bias("bias", {1}, Initializer::he_normal);
  }

  void forward(const Pass& pass, std::span<float> output) override {
    if (fault_ == "forward") throw std::runtime_error("no way forward");
    if (fault_ == "thawed" && !pass.frozen) throw std::runtime_error("it is not frozen");
    each_term(pass, [&](std::size_t input, std::size_t x, std::size_t w, std::size_t y) {
      output[y] += pass.inputs[input][x] * pass.tensors[0][w];
    });
    for (std::size_t i = 0; pass.training && i < output.size(); ++i) {
      output[i] += noise_ * pass.random.normal(i);
    }
    if (fault_ == "state") output[0] += ++calls_;
  }

  void backward(const Pass& pass, const Gradients& gradients) override {
    if (fault_ == "backward") throw std::runtime_error("no way back");
    each_term(pass, [&](std::size_t input, std::size_t x, std::size_t w, std::size_t y) {
      const float slope = gradients.output[y];
      gradients.tensors[0][w] += slope * pass.inputs[input][x] * (fault_ == "kernel" ? 1.1F : 1);
      if (gradients.needs_inputs && fault_ != "input") {
        gradients.inputs[input][x] += slope * pass.tensors[0][w];
      }
    });
  }

 private:
  template <class Visit>
  void each_term(const Pass& pass, Visit visit) const {
    for (std::size_t input = 0; input < pass.inputs.size(); ++input) {
      for (std::size_t x = 0; x < pass.examples * width_; ++x) {
        for (std::int64_t unit = 0; unit < units_; ++unit) {
          visit(input, x, (x % width_ * units_) + unit, (x / width_ * units_) + unit);
        }
      }
    }
  }

  std::int64_t width_;
  std::int64_t units_;
  std::string fault_;
  float noise_;
  float calls_ = 0;
};

/// The mean squared error, over as many values as both have.
class Squares final : public Loss {
 public:
  explicit Squares(LossSetup& setup) : slope_(setup.options().flag("halved", false) ? 1 : 2) {}

  float compute(Floats output, Floats target, std::span<float> gradient) override {
    const std::size_t count = std::min(output.size(), target.size());
    float loss = 0;
    for (std::size_t i = 0; i < count; ++i) {
      loss += (output[i] - target[i]) * (output[i] - target[i]) / static_cast<float>(count);
      gradient[i] = slope_ * (output[i] - target[i]) / static_cast<float>(count);
    }
    return loss;
  }

 private:
  float slope_;
};

/// After a first line, each is a record of words: "n" or "i" and a number, "b" and a text, or
/// "reject" or "throw". That first word is also the key, but "x" is an integer under "n".
class Lines final : public Reader {
 public:
  static bool recognises(std::string_view head) { return head.starts_with("lines\n"); }

  explicit Lines(std::istream& file) : file_(file) { std::getline(file_, line_); }

  bool next(Record& record) override {
    if (!std::getline(file_, line_)) return false;
    std::istringstream words(line_);
    for (std::string key, value; words >> key >> value;) {
      if (key == "n") record.add_number(key, std::stof(value));
      if (key == "i" || key == "x") record.add_integer(key == "i" ? "i" : "n", std::stoll(value));
      if (key == "b") record.add_bytes(key, value);
      if (key == "reject") record.reject(value);
      if (key == "throw") throw std::runtime_error(value);
    }
    return true;
  }

 private:
  std::istream& file_;
  std::string line_;
};

/// A line "bytes COUNT", and then a byte for each record. With a count of -1 it looks for the end.
class Bytes final : public SeekableReader {
 public:
  static bool recognises(std::string_view head) { return head.starts_with("bytes "); }

  explicit Bytes(std::istream& file) : file_(file) {
    std::string line;
    std::getline(file_, line);
    count_ = std::stoll(line.substr(line.find(' ')));
    start_ = file_.tellg();
    if (count_ >= 0) return;
    count_ = file_.seekg(0, std::ios::end).tellg() - start_;
    file_.seekg(start_);
  }

  bool next(Record& record) override {
    const int byte = file_.get();
    if (file_) record.add_integer("i", byte);
    return file_.good();
  }
  std::uint64_t count() override { return count_; }
  void seek(std::uint64_t record) override { file_.seekg(start_ + std::streamoff(record)); }

 private:
  std::istream& file_;
  std::int64_t count_ = 0;
  std::streampos start_;
};

}  // namespace

void register_classes(Registry& registry) {
  registry.add_layer<Product>("product");
  registry.add_loss<Squares>("squares");
  registry.add_reader<Lines>("lines");
  registry.add_reader<Bytes>("bytes");
}

}  // namespace holdfast::api
