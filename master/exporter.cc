#include "master/exporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compute/cpu/vector.h"
#include "fault/shard_file.h"
#include "model/export.h"
#include "report/files.h"

namespace holdfast {

void export_weights(Store& store, std::string_view folder, const Charter& charter,
                    std::span<const std::span<const float>> shards) {
  const std::string header = safetensors_header(charter.layout);
  std::vector<Bytes> parts{std::as_bytes(std::span(header))};
  for (const Parameter& tensor : charter.layout.tensors) {
    const FloatRange wanted{.offset = tensor.offset, .count = element_count(tensor.shape)};
    FloatRange held;
    for (const std::span<const float> shard : shards) {
      held = {.offset = held.end(), .count = shard.size()};
      const std::size_t begin = std::max(wanted.offset, held.offset);
      const std::size_t end = std::min(wanted.end(), held.end());
      if (begin >= end) continue;
      const auto values = shard.subspan(begin - held.offset, end - begin);
      if (!all_finite(values)) throw Error(fmt::format("{} is not finite", tensor.name));
      parts.push_back(std::as_bytes(values));
    }
  }
  store.write(fmt::format("{}/{}", folder, kWeightsName), parts, Durability::synced);
  store.write_text(fmt::format("{}/{}", folder, kModelName), model_json(charter.job),
                   Durability::synced);
}

Progress export_checkpoint(Store& store, std::string_view folder, const Charter& charter,
                           Step step) {
  const Manifest manifest = read_manifest(store, step);
  const std::vector<float> weights = read_weights(store, manifest);
  export_weights(store, folder, charter, std::array{std::span(weights)});
  return manifest.progress;
}

}  // namespace holdfast
