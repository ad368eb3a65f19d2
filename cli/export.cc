#include "cli/export.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/data_option.h"
#include "core/base/error.h"
#include "core/base/exit_status.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/url.h"
#include "model/onnx/convert.h"
#include "model/onnx/writer.h"
#include "model/predict/chosen_layers.h"
#include "model/predict/trained_model.h"

namespace holdfast {
namespace {

struct Destination {
  std::unique_ptr<ModelDirectory> folder;
  std::string name;
};

Destination choose_destination(const ExportOptions& options) {
  const std::string path = options.output.value_or(
      fmt::format("{}/{}", without_final_slashes(options.model_dir), kOnnxFile));
  // So that no slip can replace a file of the model itself.
  if (!path.ends_with(".onnx")) {
    throw InputError(
        fmt::format("--output {}: it must name a file that ends in .onnx", printable(path)));
  }
  const std::size_t name_start = path.rfind('/') + 1;
  Destination destination{open_model_directory(name_start > 0 ? path.substr(0, name_start) : "."),
                          path.substr(name_start)};
  try {
    destination.folder->check_usable();
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot write {}: {}; --output can name another place",
                                 printable(path), error.what()));
  }
  return destination;
}

std::string_view name_of(OnnxType type) {
  if (type == OnnxType::float32) return "float32";
  if (type == OnnxType::float64) return "float64";
  if (type == OnnxType::string) return "string";
  return type == OnnxType::uint64 ? "uint64" : "int64";
}

void list_ports(Console& console, std::string_view title, std::span<const OnnxPort> ports) {
  console.say(title);
  for (const OnnxPort& port : ports) {
    std::string shape = "batch";
    for (const OnnxPort::Extent& extent : port.shape) {
      shape += std::visit([](const auto& value) { return fmt::format(", {}", value); }, extent);
    }
    console.say(fmt::format("  {}: {} [{}]", port.name, name_of(port.type), shape));
    console.say("    " + port.meaning);
  }
}

void explain(Console& console, const OnnxModel& model) {
  list_ports(console, "inputs, for the caller to prepare:", model.inputs);
  if (std::ranges::count(model.inputs, OnnxType::uint64, &OnnxPort::type) > 0) {
    console.say("  ONNX cannot hash: docs/data.md has value_id and its kin, in Python");
  }
  list_ports(console, "outputs:", model.outputs);
}

}  // namespace

int export_command(const ExportOptions& options, CommandOutput& output) {
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(options.model_dir);
  TrainedModel trained = open_model(*directory, options.weights, warn_aloud);
  choose_layers(trained, options.layers);
  const LoadedWeights loaded = load_weights(trained, /*held_bytes=*/0);
  const auto [folder, name] = choose_destination(options);
  output.say(fmt::format("exporting the {} weights, {}", trained.name, trained.weights.origin()));

  const std::vector<std::unique_ptr<SavedTable>> tables =
      trained.weights.open_tables(trained.layout);
  const OnnxModel model = convert_to_onnx(trained.job, {loaded.dense(), tables});
  const OnnxFiles files = write_onnx(model, *folder, name);

  output.say(fmt::format("wrote {} ({}, opset {})", folder->locate(name),
                         in_bytes(files.model_bytes), kOnnxOpset));
  if (!files.data_name.empty()) {
    output.say(fmt::format("its weights are in {} ({}), which must stay beside it", files.data_name,
                           in_bytes(files.data_bytes)));
  }
  explain(output, model);
  return kFinished;
}

}  // namespace holdfast
