#include <algorithm>
#include <vector>

#include "compute/host_copies.h"
#include "core/base/error.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

class NumberInput final : public Layer {
 public:
  NumberInput(const LayerContext& context, const FeatureInput& feature)
      : column_(feature.column),
        sequence_(context.node.sequence),
        example_size_(unit_size(context.node.shape)) {}

  Values forward(const Pass& pass, std::span<const Values> /*inputs*/) override {
    const std::vector<float>& numbers = pass.batch.columns.at(column_).numbers;
    const std::size_t count = pass.units(sequence_) * example_size_;
    expect(numbers.size() >= count, "a column holds every example");
    return mirror_.copy_of(pass.device, numbers, count);
  }

 private:
  std::size_t column_;
  std::optional<std::size_t> sequence_;
  std::size_t example_size_;
  DeviceMirror mirror_;
};

class ClassInput final : public Layer {
 public:
  ClassInput(const LayerContext& context, const FeatureInput& feature)
      : feature_(feature),
        width_(element_count(context.node.shape)),
        encoded_(width_ * context.capacity) {}

  Values forward(const Pass& pass, std::span<const Values> /*inputs*/) override {
    const std::vector<std::int32_t>& classes = pass.batch.columns.at(feature_.column).classes;
    expect(classes.size() >= pass.batch.size, "a column holds every example");
    const bool binary = feature_.encoding == FeatureInput::Encoding::binary;
    const std::span<float> encoded = std::span(encoded_).first(pass.batch.size * width_);
    std::ranges::fill(encoded, 0.0F);
    for (std::size_t example = 0; example < pass.batch.size; ++example) {
      const auto chosen = static_cast<std::size_t>(classes[example]);
      expect(chosen < (binary ? 2 : width_), "a batch holds only its features' classes");
      if (binary) {
        encoded[example] = static_cast<float>(chosen);
      } else {
        encoded[(example * width_) + chosen] = 1;
      }
    }
    return mirror_.copy_of(pass.device, encoded);
  }

 private:
  FeatureInput feature_;
  std::size_t width_;
  /// In the host's memory, like the batch.
  std::vector<float> encoded_;
  DeviceMirror mirror_;
};

/// Ids and boxes are no floats: the layers that need them read the batch themselves.
class NoInput final : public Layer {
 public:
  Values forward(const Pass& /*pass*/, std::span<const Values> /*inputs*/) override { return {}; }
};

}  // namespace

std::unique_ptr<Layer> make_layer(const FeatureInput& feature, const LayerContext& context) {
  using enum FeatureInput::Encoding;
  if (feature.encoding == ids || feature.encoding == boxes) return std::make_unique<NoInput>();
  if (feature.encoding == numbers || feature.encoding == image) {
    return std::make_unique<NumberInput>(context, feature);
  }
  return std::make_unique<ClassInput>(context, feature);
}

}  // namespace holdfast
