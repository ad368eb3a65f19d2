#include "core/job/detector_schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/job/model_schema.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

/// As in the SSD paper: they rise evenly from 0.2 to 0.9, and each map also has the size that is
/// half way to the next.
std::vector<std::vector<double>> usual_sizes(std::size_t maps) {
  const auto size = [&](std::size_t map) {
    if (map == maps) return 1.0;
    return 0.2 + (0.7 * static_cast<double>(map) / std::max(static_cast<double>(maps) - 1, 1.0));
  };
  std::vector<std::vector<double>> sizes;
  sizes.reserve(maps);
  for (std::size_t map = 0; map < maps; ++map) {
    sizes.push_back({size(map), std::sqrt(size(map) * size(map + 1))});
  }
  return sizes;
}

void settle_anchors(const Value& value, std::size_t maps, SsdSpec& ssd) {
  if (value.find("sizes") == nullptr) ssd.sizes = usual_sizes(maps);
  if (ssd.sizes.size() != maps || std::ranges::count(ssd.sizes, std::vector<double>()) > 0) {
    refuse(value.at("sizes"),
           fmt::format("needs a size, or a list of sizes, for each of the layer's {}",
                       counted(maps, "input")));
  }
  if (ssd.aspect_ratios.empty()) refuse(value.at("aspect_ratios"), "is empty");
}

void settle_loss(const Value& value, const LossSpec& loss, Job& job) {
  const auto feature = std::ranges::find(job.features, loss.target, &FeatureSpec::name);
  const auto* boxes =
      feature != job.features.end() ? std::get_if<BoxesFeature>(&feature->kind) : nullptr;
  auto* ssd = std::get_if<SsdSpec>(
      &std::ranges::find(job.model.layers, loss.input, &LayerSpec::name)->kind);
  if (loss.type != LossType::ssd) {
    if (boxes == nullptr) return;
    refuse(value.at("target"), R"(names boxes, which only a loss of type "ssd" takes)");
  }
  if (boxes == nullptr) refuse(value.at("target"), "must name a feature of type boxes");
  if (ssd == nullptr) {
    refuse(value,
           fmt::format("judges a layer of type ssd, and {} is not one", in_quotes(loss.input)));
  }
  if (ssd->classes != 0 && ssd->classes != boxes->count) {
    refuse(value,
           fmt::format("judges {}, which has classes = {}, by {}, which has count = {}",
                       in_quotes(loss.input), ssd->classes, in_quotes(loss.target), boxes->count));
  }
  ssd->classes = boxes->count;
}

}  // namespace

void resolve_detectors(const Value& model, Job& job) {
  const std::vector<LossSpec> losses = all_losses(job.model);
  for (std::size_t i = 0; i < losses.size(); ++i) {
    settle_loss(form::elements(model.at("loss"))[i], losses[i], job);
  }
  for (std::size_t i = 0; i < job.model.layers.size(); ++i) {
    LayerSpec& layer = job.model.layers[i];
    auto* ssd = std::get_if<SsdSpec>(&layer.kind);
    if (ssd == nullptr) continue;
    const Value& value = form::elements(model.at("layers"))[i];
    if (ssd->classes == 0) refuse(value, R"(needs a loss of type "ssd" that judges it)");
    settle_anchors(value, layer.inputs.size(), *ssd);
  }
}

}  // namespace holdfast
