#include "model/onnx/writer.h"

#include <algorithm>
#include <optional>
#include <protozero/pbf_writer.hpp>

#include "core/base/error.h"

namespace holdfast {
namespace {

using Message = protozero::pbf_writer;

// The fields' numbers in onnx.proto.
struct ModelProto {
  static constexpr int kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kGraph = 7,
                       kOpsetImport = 8, kMetadataProps = 14;
};
struct OperatorSetIdProto {
  static constexpr int kDomain = 1, kVersion = 2;
};
struct StringStringEntryProto {
  static constexpr int kKey = 1, kValue = 2;
};
struct GraphProto {
  static constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12;
};
struct NodeProto {
  static constexpr int kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7;
};
struct AttributeProto {
  static constexpr int kName = 1, kF = 2, kI = 3, kS = 4, kInts = 8, kStrings = 9, kType = 20;
  enum class Type : std::uint8_t { real = 1, integer = 2, string = 3, integers = 7, strings = 8 };
};
struct ValueInfoProto {
  static constexpr int kName = 1, kType = 2, kDocString = 3;
};
struct TypeProto {
  static constexpr int kTensorType = 1, kElemType = 1, kShape = 2;
};
struct TensorShapeProto {
  static constexpr int kDim = 1, kDimValue = 1, kDimParam = 2;
};
struct TensorProto {
  static constexpr int kDims = 1, kDataType = 2, kStringData = 6, kName = 8, kRawData = 9,
                       kExternalData = 13, kDataLocation = 14;
  static constexpr int kExternal = 1;
};

/// The oldest IR version that has kOnnxOpset.
constexpr int kIrVersion = 8;
constexpr const char* kMlDomain = "ai.onnx.ml";
constexpr int kMlOpset = 2;

/// Shorter tensors stay in the model, where shape inference can read them.
constexpr std::uint64_t kLeastExternalBytes = 1024;
/// Lets a runtime map each tensor, on Windows too.
constexpr std::uint64_t kExternalAlignment = 1U << 16U;

bool is_ml(const OnnxNode& node) { return node.op == "LabelEncoder"; }

std::uint64_t raw_bytes(const OnnxTensor& tensor) {
  if (tensor.type == OnnxType::string) return 0;
  return element_count(tensor.shape) *
         (tensor.type == OnnxType::float32 ? sizeof(float) : sizeof(std::int64_t));
}

/// What comes before a field's `size` bytes, which protozero would want to have in memory.
std::string field_head(std::uint32_t field, std::uint64_t size) {
  std::string head;
  protozero::add_varint_to_buffer(
      &head, (field << 3U) | static_cast<unsigned>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&head, size);
  return head;
}

void add_entry(Message& parent, int field, const std::string& key, const std::string& value) {
  Message entry(parent, field);
  entry.add_string(StringStringEntryProto::kKey, key);
  entry.add_string(StringStringEntryProto::kValue, value);
}

void add_opset(Message& model, const char* domain, int version) {
  Message opset(model, ModelProto::kOpsetImport);
  opset.add_string(OperatorSetIdProto::kDomain, domain);
  opset.add_int64(OperatorSetIdProto::kVersion, version);
}

struct AddAttributeValue {
  using enum AttributeProto::Type;

  AttributeProto::Type operator()(float value) const {
    message.add_float(AttributeProto::kF, value);
    return real;
  }
  AttributeProto::Type operator()(std::int64_t value) const {
    message.add_int64(AttributeProto::kI, value);
    return integer;
  }
  AttributeProto::Type operator()(const std::string& value) const {
    message.add_bytes(AttributeProto::kS, value);
    return string;
  }
  AttributeProto::Type operator()(const std::vector<std::int64_t>& values) const {
    for (const std::int64_t value : values) message.add_int64(AttributeProto::kInts, value);
    return integers;
  }
  AttributeProto::Type operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) message.add_bytes(AttributeProto::kStrings, value);
    return strings;
  }

  Message& message;
};

void add_node(Message& graph, const OnnxNode& node) {
  Message message(graph, GraphProto::kNode);
  for (const std::string& input : node.inputs) message.add_string(NodeProto::kInput, input);
  for (const std::string& output : node.outputs) message.add_string(NodeProto::kOutput, output);
  message.add_string(NodeProto::kName, node.outputs.front());
  message.add_string(NodeProto::kOpType, node.op);
  if (is_ml(node)) message.add_string(NodeProto::kDomain, kMlDomain);
  for (const auto& [name, value] : node.attributes) {
    Message attribute(message, NodeProto::kAttribute);
    attribute.add_string(AttributeProto::kName, name);
    const AttributeProto::Type type = std::visit(AddAttributeValue{attribute}, value);
    attribute.add_enum(AttributeProto::kType, static_cast<int>(type));
  }
}

void add_port(Message& graph, int field, const OnnxPort& port) {
  Message message(graph, field);
  message.add_string(ValueInfoProto::kName, port.name);
  message.add_string(ValueInfoProto::kDocString, port.meaning);
  Message type(message, ValueInfoProto::kType);
  Message tensor(type, TypeProto::kTensorType);
  tensor.add_int32(TypeProto::kElemType, static_cast<int>(port.type));
  Message shape(tensor, TypeProto::kShape);
  Message(shape, TensorShapeProto::kDim).add_string(TensorShapeProto::kDimParam, "batch");
  for (const OnnxPort::Extent& extent : port.shape) {
    Message dimension(shape, TensorShapeProto::kDim);
    if (const auto* name = std::get_if<std::string>(&extent)) {
      dimension.add_string(TensorShapeProto::kDimParam, *name);
    } else {
      dimension.add_int64(TensorShapeProto::kDimValue, std::get<std::int64_t>(extent));
    }
  }
}

std::string model_without_graph(const OnnxModel& model) {
  std::string bytes;
  Message message(bytes);
  message.add_int64(ModelProto::kIrVersion, kIrVersion);
  message.add_string(ModelProto::kProducerName, "holdfast");
  message.add_string(ModelProto::kProducerVersion, HOLDFAST_VERSION);
  add_opset(message, "", kOnnxOpset);
  if (std::ranges::any_of(model.nodes, is_ml)) add_opset(message, kMlDomain, kMlOpset);
  for (const auto& [key, value] : model.metadata) {
    add_entry(message, ModelProto::kMetadataProps, key, value);
  }
  return bytes;
}

std::string graph_without_tensors(const OnnxModel& model) {
  std::string bytes;
  Message message(bytes);
  message.add_string(GraphProto::kName, "holdfast");
  for (const OnnxNode& node : model.nodes) add_node(message, node);
  for (const OnnxPort& port : model.inputs) add_port(message, GraphProto::kInput, port);
  for (const OnnxPort& port : model.outputs) add_port(message, GraphProto::kOutput, port);
  return bytes;
}

/// Where every byte goes, worked out before any tensor is read.
class FilePlan {
 public:
  /// With no `data_name`, all is in one file.
  FilePlan(const OnnxModel& model, const std::string& data_name) : files_{.data_name = data_name} {
    const std::string graph = graph_without_tensors(model);
    for (const OnnxTensor& tensor : model.tensors) place(tensor);
    head_ = model_without_graph(model) +
            field_head(ModelProto::kGraph, graph.size() + files_.model_bytes) + graph;
    files_.model_bytes += head_.size();
  }

  const OnnxFiles& files() const { return files_; }

  /// `data` is null without a `data_name`.
  void write(Upload& model, Upload* data) const {
    append(model, head_);
    for (const Entry& entry : entries_) {
      append(model, entry.head);
      if (entry.gap) append(*data, std::string(*entry.gap, '\0'));
      if (entry.tensor->type != OnnxType::string)
        write_to(*entry.tensor, entry.gap ? *data : model);
    }
  }

 private:
  struct Entry {
    const OnnxTensor* tensor = nullptr;
    /// Its field of the graph, up to its values.
    std::string head;
    /// If its values are external, the zeros before them.
    std::optional<std::uint64_t> gap;
  };

  static void append(Upload& file, const std::string& bytes) {
    file.append(std::as_bytes(std::span(bytes)));
  }

  static void write_to(const OnnxTensor& tensor, Upload& file) {
    std::uint64_t written = 0;
    tensor.write_to([&](Bytes bytes) {
      file.append(bytes);
      written += bytes.size();
    });
    if (written != raw_bytes(tensor)) throw Error(tensor.name + " changed while it was read");
  }

  void place(const OnnxTensor& tensor) {
    Entry entry{.tensor = &tensor};
    std::string fields;
    Message message(fields);
    for (const std::int64_t extent : tensor.shape) message.add_int64(TensorProto::kDims, extent);
    message.add_int32(TensorProto::kDataType, static_cast<int>(tensor.type));
    message.add_string(TensorProto::kName, tensor.name);
    for (const std::string& text : tensor.strings) {
      message.add_bytes(TensorProto::kStringData, text);
    }

    std::uint64_t inline_bytes = raw_bytes(tensor);
    if (!files_.data_name.empty() && inline_bytes >= kLeastExternalBytes) {
      entry.gap = -files_.data_bytes % kExternalAlignment;
      files_.data_bytes += *entry.gap;
      add_entry(message, TensorProto::kExternalData, "location", files_.data_name);
      add_entry(message, TensorProto::kExternalData, "offset", std::to_string(files_.data_bytes));
      add_entry(message, TensorProto::kExternalData, "length", std::to_string(inline_bytes));
      message.add_enum(TensorProto::kDataLocation, TensorProto::kExternal);
      files_.data_bytes += std::exchange(inline_bytes, 0);
    } else if (tensor.type != OnnxType::string) {
      fields += field_head(TensorProto::kRawData, inline_bytes);
    }
    entry.head = field_head(GraphProto::kInitializer, fields.size() + inline_bytes) + fields;
    files_.model_bytes += entry.head.size() + inline_bytes;
    entries_.push_back(std::move(entry));
  }

  OnnxFiles files_;
  /// The bytes of the model's file before its tensors.
  std::string head_;
  std::vector<Entry> entries_;
};

}  // namespace

OnnxFiles write_onnx(const OnnxModel& model, Store& store, const std::string& name,
                     std::uint64_t most_bytes) {
  FilePlan plan(model, "");
  std::unique_ptr<Upload> data;
  if (plan.files().model_bytes > most_bytes) {
    // A location counts from the model's own folder.
    plan = FilePlan(model, name.substr(name.rfind('/') + 1) + ".data");
    data = store.begin_write(name + ".data");
  }
  const std::unique_ptr<Upload> file = store.begin_write(name);
  plan.write(*file, data.get());
  if (data) data->finish();
  file->finish();
  return plan.files();
}

}  // namespace holdfast
