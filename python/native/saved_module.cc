// Opens the weights that `holdfast.fit` has saved, for a module in any process.

#include <fmt/format.h>

#include <algorithm>

#include <array>
#include "checkpoint/catalogue.h"
#include "checkpoint/open_checkpoint.h"
#include "checkpoint/saved_weights.h"
#include "core/storage/file_names.h"
#include "core/storage/model_directory.h"
#include "core/storage/url.h"
#include "python/native/stored_rows.h"

namespace holdfast {
namespace {

struct SavedModule final : Handle {
  std::shared_ptr<const Store> store;
  std::string model_json;
  ParameterLayout layout;
  std::optional<SavedWeights> weights;
};

std::string other_weights_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  if (steps.empty()) return "it has no checkpoint";
  return fmt::format("weights can be latest, step-{}", fmt::join(steps, ", step-"));
}

Json pytorch_model_in(const SavedModule& saved) {
  Json model = Json::parse(saved.model_json, nullptr, /*allow_exceptions=*/false);
  if (model.is_object() && model.value("provider", "") == "pytorch") return model;
  throw InputError(
      fmt::format("{} holds no model of holdfast.fit; holdfast.load opens a built-in one",
                  saved.store->locate("")));
}

/// An export does not say which tensors were trained, so all are read as frozen ones are.
void open_exported_module(SavedModule& saved, std::string_view folder) {
  const Store& store = *saved.store;
  const std::string name = export_file(folder, kModelName);
  const std::optional<std::string> text = store.read_text(name);
  if (!text)
    throw InputError(fmt::format("{} is missing; {}", store.locate(name), other_weights_in(store)));
  saved.model_json = *text;
  const Json tables = pytorch_model_in(saved).value("tables", Json::object());
  saved.weights = SavedWeights::of_file(store, export_file(folder, kWeightsName));

  std::map<std::string, StoredTensor> dense = saved.weights->tensors();
  ParameterLayout& layout = saved.layout;
  for (const auto& [table, keys] : tables.items()) {
    layout.tables.push_back({.name = table, .width = keys.at("dim"), .has_plain_ids = true});
    dense.erase(table + ".ids");
    dense.erase(table + ".rows");
  }
  for (const auto& [tensor, stored] : dense) {
    layout.frozen.push_back({.name = tensor,
                             .shape = stored.shape,
                             .offset = layout.frozen_size,
                             .dtype = stored.type});
    const std::size_t line_bytes = kTensorAlignment * sizeof(float);
    layout.frozen_size +=
        ((exported_bytes(layout.frozen.back()) / line_bytes) + 1) * kTensorAlignment;
  }
  // This checks the tables too.
  saved.weights = SavedWeights::of_export(store, folder, layout);
}

/// Returns the name of the checkpoint.
std::string open_checkpointed_module(SavedModule& saved, const std::string& weights) {
  const Store& store = *saved.store;
  const std::set<Step> steps = list_checkpoints(store);
  const auto name_of = [](Step step) { return fmt::format("step-{}", step); };
  const auto step = std::find_if(steps.rbegin(), steps.rend(), [&](Step candidate) {
    return weights == "latest" || weights == name_of(candidate);
  });
  if (step == steps.rend()) {
    throw InputError(fmt::format("{} has no weights called {}; {}", store.locate(""), weights,
                                 other_weights_in(store)));
  }
  Manifest manifest = read_manifest(store, *step);
  saved.model_json = manifest.recipe.model.model_json;
  pytorch_model_in(saved);
  saved.layout = manifest.recipe.model.layout;
  if (!is_url(store.locate(""))) {
    // A running job soon prunes the files. Their view needs the store, so one pointer owns both.
    const auto both = std::make_shared<std::array<std::shared_ptr<const Store>, 2>>(
        std::array{saved.store, open_checkpoint_files(store, manifest)});
    saved.store = {both, both->back().get()};
  }
  saved.weights = SavedWeights::of_checkpoint(*saved.store, std::move(manifest), saved.layout);
  return name_of(*step);
}

/// Where each tensor lies in what `holdfast_read_saved_tensors` writes, and as what.
Json places_of(const ParameterLayout& layout) {
  Json places = Json::array();
  for (const Parameter& tensor : layout.all_tensors()) {
    std::vector<std::string> names = tensor.aliases;
    names.push_back(tensor.name);
    places.push_back({{"names", names},
                      {"shape", tensor.shape},
                      {"dtype", tensor.offset < layout.size ? "F32" : tensor.dtype},
                      {"offset", tensor.offset}});
  }
  return places;
}

}  // namespace

/// `weights` is "final", "best", "latest" or "step-N". The directory may also be an export.
extern "C" char* holdfast_open_saved_module(const char* text) {
  return answer(text, [](const Json& arguments) {
    auto saved = std::make_unique<SavedModule>();
    saved->store = open_model_directory(absolute_location(path_in(arguments.at("model_dir"))));
    std::string weights = arguments.at("weights");
    if (weights == "final") {
      const bool is_export = !saved->store->size(kModelFile) && saved->store->size(kModelName);
      open_exported_module(*saved, is_export ? "" : kExportFolder);
    } else if (weights == "best") {
      open_exported_module(*saved, kBestFolder);
    } else {
      weights = open_checkpointed_module(*saved, weights);
    }
    Json found{{"weights", weights},
               {"tables", pytorch_model_in(*saved).value("tables", Json::object())},
               {"tensors", places_of(saved->layout)},
               {"floats", saved->layout.whole_size()}};
    found["handle"] = hand_over(std::move(saved));
    return found;
  });
}

extern "C" char* holdfast_read_saved_tensors(const char* text) {
  return answer(text, [](const Json& arguments) {
    auto& saved = handle_in<SavedModule>(arguments.at("module"));
    std::ranges::copy(saved.weights->read_dense(saved.layout),
                      pointer_in<float>(arguments.at("into")));
    return Json();
  });
}

/// StoredRows, which may outlast the module. It must have the table.
extern "C" char* holdfast_open_saved_rows(const char* text) {
  return answer(text, [](const Json& arguments) -> Json {
    const auto& saved = handle_in<SavedModule>(arguments.at("module"));
    const std::string name = arguments.at("table");
    const auto table = std::ranges::find(saved.layout.tables, name, &TableLayout::name);
    expect(table != saved.layout.tables.end(), "a table that is opened is there");
    return hand_over(
        std::make_unique<StoredRows>(*table, saved.store, saved.weights->open_table(*table)));
  });
}

}  // namespace holdfast
