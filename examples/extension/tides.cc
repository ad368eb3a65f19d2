// Forecasts the range of a tide from gauges' binary logs, with a layer, a loss and a reader that
// Holdfast does not have.

#include <holdfast/holdfast.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <stdexcept>

namespace {

namespace api = holdfast::api;

/// Turns a number x into sin(f·x) and cos(f·x), for several frequencies f. They start at 1, 2, 3...
/// cycles a unit, and are trained. In training x is blurred by noise of the deviation `jitter`.
class Periodic final : public api::Layer {
 public:
  explicit Periodic(api::LayerSetup& setup)
      : waves_(setup.options().integer("waves")),
        jitter_(static_cast<float>(setup.options().number("jitter", 0))) {
    if (setup.input_shapes() != std::vector<api::Shape>{{1}}) {
      throw std::invalid_argument("it takes one input, of one number");
    }
    setup.set_output_shape({2 * waves_});
    detuning_ = setup.add_bias("detuning", {waves_}, api::Initializer::zeros);
  }

  void forward(const api::Pass& pass, std::span<float> output) override {
    for (std::size_t example = 0, at = 0; example < pass.examples; ++example) {
      const float x = input(pass, example);
      for (std::int64_t wave = 0; wave < waves_; ++wave, at += 2) {
        output[at] = std::sin(frequency(pass, wave) * x);
        output[at + 1] = std::cos(frequency(pass, wave) * x);
      }
    }
  }

  void backward(const api::Pass& pass, const api::Gradients& gradients) override {
    for (std::size_t example = 0, at = 0; example < pass.examples; ++example) {
      const float x = input(pass, example);
      for (std::int64_t wave = 0; wave < waves_; ++wave, at += 2) {
        const float f = frequency(pass, wave);
        const float by_angle =
            (gradients.output[at] * std::cos(f * x)) - (gradients.output[at + 1] * std::sin(f * x));
        gradients.inputs[0][example] += by_angle * f;
        gradients.tensors[detuning_][wave] += by_angle * x * kTurn;
      }
    }
  }

 private:
  static constexpr float kTurn = 2 * std::numbers::pi_v<float>;

  float input(const api::Pass& pass, std::size_t example) const {
    return pass.inputs[0][example] + (pass.training ? jitter_ * pass.random.normal(example) : 0);
  }
  float frequency(const api::Pass& pass, std::int64_t wave) const {
    return kTurn * (static_cast<float>(wave + 1) + pass.tensors[detuning_][wave]);
  }

  std::int64_t waves_;
  float jitter_;
  std::size_t detuning_ = 0;
};

/// Makes each output one of the target's `quantiles`.
class Pinball final : public api::Loss {
 public:
  explicit Pinball(api::LossSetup& setup) : quantiles_(setup.options().numbers("quantiles")) {
    if (setup.output_shape() != api::Shape{std::ssize(quantiles_)} ||
        setup.target_shape() != api::Shape{1}) {
      throw std::invalid_argument("it takes an output for each quantile, and one number as target");
    }
  }

  float compute(api::Floats output, api::Floats target, std::span<float> gradient) override {
    float loss = 0;
    for (std::size_t i = 0; i < output.size(); ++i) {
      const float excess = output[i] - target[0];
      gradient[i] = static_cast<float>(excess > 0 ? 1 - quantiles_[i] : -quantiles_[i]);
      loss += gradient[i] * excess;
    }
    return loss;
  }

 private:
  std::vector<double> quantiles_;
};

/// A log is kMagic, and then readings of one size.
class TideLog final : public api::SeekableReader {
 public:
  static bool recognises(std::string_view head) { return head.starts_with(kMagic); }

  explicit TideLog(std::istream& file) : file_(file) { file_.ignore(kMagic.size()); }

  bool next(api::Record& record) override {
    Reading reading{};
    file_.read(reinterpret_cast<char*>(&reading), sizeof reading);
    if (file_.gcount() == 0) return false;
    if (!file_) {
      record.reject("the file ends within it");
      return true;
    }
    const auto& name = reading.station;
    record.add_bytes("station", {name.data(), ::strnlen(name.data(), name.size())});
    record.add_integer("minute", reading.minute);
    record.add_number("level", reading.level);
    return true;
  }

  std::uint64_t count() override {
    const std::uint64_t bytes = file_.seekg(0, std::ios::end).tellg();
    return (bytes - kMagic.size() + sizeof(Reading) - 1) / sizeof(Reading);
  }

  void seek(std::uint64_t record) override {
    file_.seekg(static_cast<std::streamoff>(kMagic.size() + (record * sizeof(Reading))));
  }

 private:
  static constexpr std::string_view kMagic = "\211TIDES1\n";

  /// Little-endian.
  struct Reading {
    std::array<char, 8> station;
    std::int32_t minute;
    float level;
  };

  std::istream& file_;
};

}  // namespace

void holdfast::api::register_classes(Registry& registry) {
  registry.add_layer<Periodic>("periodic");
  registry.add_loss<Pinball>("pinball");
  registry.add_reader<TideLog>("tide log");
}

int main(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "gradients") return api::check_gradients(argv[2]);
  return api::run(argc, argv);
}
