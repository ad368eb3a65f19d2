#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/base/shape.h"

// As much of onnx.proto as an export needs, as plain values.

namespace holdfast {

/// The version of the standard operators that nodes mean.
inline constexpr int kOnnxOpset = 18;

/// Numbered as in TensorProto.DataType.
enum class OnnxType : std::uint8_t {
  float32 = 1,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float64 = 11,
  uint64 = 13
};

/// An input or an output of the model.
struct OnnxPort {
  /// A name stands for an extent that the caller chooses.
  using Extent = std::variant<std::int64_t, std::string>;

  std::string name;
  OnnxType type = OnnxType::float32;
  /// The shape of one example. The batch's axis comes before it.
  std::vector<Extent> shape;
  /// What the caller puts in, or gets.
  std::string meaning;
};

struct OnnxAttribute {
  std::string name;
  std::variant<float, std::int64_t, std::string, std::vector<std::int64_t>,
               std::vector<std::string>>
      value;
};

struct OnnxNode {
  std::string op;
  /// An optional one that is left out has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<OnnxAttribute> attributes;
};

/// A constant. Its values are asked for only as the file is written, since a table may be larger
/// than memory.
struct OnnxTensor {
  using Sink = std::function<void(std::span<const std::byte>)>;

  std::string name;
  OnnxType type = OnnxType::float32;
  Shape shape;
  /// Gives all the bytes in order, unless the type is `string`.
  std::function<void(const Sink&)> write_to;
  std::vector<std::string> strings;
};

struct OnnxModel {
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  /// Each node comes after those that it reads.
  std::vector<OnnxNode> nodes;
  std::vector<OnnxTensor> tensors;
  std::map<std::string, std::string> metadata;
};

}  // namespace holdfast
