#include "launch/foreign_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

namespace holdfast {
namespace {

/// "layer1.0.bn1." and "weight".
struct TensorName {
  explicit TensorName(const std::string& name)
      : layer(name.substr(0, name.rfind('.') + 1)), role(name.substr(layer.size())) {}

  std::string layer;
  std::string role;
};

/// `norms` are the layers whose weight is a vector.
void rename_from_pytorch(TranslatedTensor& tensor, const std::set<std::string>& norms) {
  auto [layer, role] = TensorName(tensor.stored.name);
  Shape& shape = tensor.shown.shape;
  if (role == "weight" && shape.size() >= 2) {
    role = "kernel";
    std::swap(shape[0], shape[1]);
    std::rotate(shape.begin(), shape.begin() + 2, shape.end());
    tensor.has_outputs_first = true;
  } else if (role == "weight") {
    role = "gamma";
  } else if (role == "bias" && norms.contains(layer)) {
    role = "beta";
  } else if (role == "running_mean") {
    role = "moving_mean";
  } else if (role == "running_var") {
    role = "moving_variance";
  }
  tensor.shown.name = layer + role;
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

/// IEEE 754's binary16: a sign, 5 bits of exponent and 10 of fraction.
float from_half(std::uint16_t bits) {
  using Limits = std::numeric_limits<float>;
  const int exponent = (bits >> 10) & 0x1F;
  const int fraction = bits & 0x3FF;
  float size = 0;
  if (exponent == 0x1F) {
    size = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  } else if (exponent == 0) {
    size = std::ldexp(static_cast<float>(fraction), -24);
  } else {
    size = std::ldexp(static_cast<float>(0x400 + fraction), exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -size : size;
}

void read_floats(const ReadableFile& file, const StoredTensor& tensor, std::span<float> values) {
  if (tensor.type == "F32") return file.read(tensor.offset, std::as_writable_bytes(values));
  std::vector<std::uint16_t> halves(values.size());
  file.read(tensor.offset, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), tensor.type == "F16" ? from_half : from_bfloat16);
}

}  // namespace

Naming naming_of(const std::vector<StoredTensor>& tensors) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(
        tensors, [&](const StoredTensor& tensor) { return tensor.name.ends_with(ending); });
  };
  return has(".weight") && !has(".kernel") ? Naming::pytorch : Naming::keras;
}

std::vector<TranslatedTensor> translate(const std::vector<StoredTensor>& tensors, Naming naming) {
  std::set<std::string> norms;
  for (const StoredTensor& tensor : tensors) {
    const TensorName name(tensor.name);
    if (name.role == "weight" && tensor.shape.size() == 1) norms.insert(name.layer);
  }
  std::vector<TranslatedTensor> translated;
  for (const StoredTensor& stored : tensors) {
    const std::string role = TensorName(stored.name).role;
    if (naming == Naming::pytorch && role == "num_batches_tracked") continue;
    TranslatedTensor& tensor = translated.emplace_back(TranslatedTensor{stored, stored});
    // A table's rows are read in place, so they cannot be converted.
    if ((stored.type == "F16" || stored.type == "BF16") && role != "rows")
      tensor.shown.type = "F32";
    if (naming == Naming::pytorch) rename_from_pytorch(tensor, norms);
  }
  return translated;
}

void read_translated(const ReadableFile& file, const TranslatedTensor& tensor,
                     std::span<float> values) {
  if (!tensor.has_outputs_first) return read_floats(file, tensor.stored, values);
  std::vector<float> stored(values.size());
  read_floats(file, tensor.stored, stored);
  const auto outputs = static_cast<std::size_t>(tensor.stored.shape[0]);
  const auto inputs = static_cast<std::size_t>(tensor.stored.shape[1]);
  const std::size_t taps = values.size() / (outputs * inputs);
  auto value = values.begin();
  for (std::size_t tap = 0; tap < taps; ++tap) {
    for (std::size_t input = 0; input < inputs; ++input) {
      for (std::size_t output = 0; output < outputs; ++output) {
        *value++ = stored[(((output * inputs) + input) * taps) + tap];
      }
    }
  }
}

}  // namespace holdfast
