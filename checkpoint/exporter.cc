#include "checkpoint/exporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "checkpoint/frozen_file.h"
#include "checkpoint/saved_weights.h"
#include "checkpoint/shard_file.h"
#include "core/base/plain_ids.h"
#include "core/math/vector.h"
#include "core/storage/copy_file.h"
#include "core/storage/file_names.h"

namespace holdfast {
namespace {

/// Finds the bytes of an export's dense tensors. They lie in the weights that it was given, or in
/// itself.
class DenseBytes {
 public:
  /// `shards` are the flat vector, end to end. All three must outlive it.
  DenseBytes(const ParameterLayout& layout, std::span<const std::span<const float>> shards,
             std::span<const float> frozen)
      : layout_(layout), shards_(shards), frozen_(frozen) {}

  /// Appends the runs of each tensor in turn. Throws Error if a weight is not finite.
  void append(std::span<const Parameter> tensors, std::vector<Bytes>& parts) {
    for (const Parameter& tensor : tensors) {
      if (exported_bytes(tensor) == 0) continue;
      if (tensor.offset < layout_.size) {
        append_trained(tensor, parts);
      } else {
        parts.push_back(of_frozen(tensor));
      }
    }
  }

 private:
  static void require_finite(const Parameter& tensor, std::span<const float> values) {
    if (!all_finite(values)) throw Error(fmt::format("{} is not finite", tensor.name));
  }

  void append_trained(const Parameter& tensor, std::vector<Bytes>& parts) {
    const FloatRange wanted{.offset = tensor.offset, .count = element_count(tensor.shape)};
    FloatRange held;
    for (const std::span<const float> shard : shards_) {
      held = {.offset = held.end(), .count = shard.size()};
      const std::size_t begin = std::max(wanted.offset, held.offset);
      const std::size_t end = std::min(wanted.end(), held.end());
      if (begin >= end) continue;
      const auto values = shard.subspan(begin - held.offset, end - begin);
      require_finite(tensor, values);
      parts.push_back(tensor.dtype == "I64" ? as_counts(values) : Bytes(std::as_bytes(values)));
    }
  }

  Bytes as_counts(std::span<const float> values) {
    std::vector<std::int64_t>& counts = counts_.emplace_back(values.size());
    std::ranges::transform(values, counts.begin(), [](float value) { return std::llround(value); });
    return std::as_bytes(std::span(counts));
  }

  Bytes of_frozen(const Parameter& tensor) const {
    const std::span<const float> place = frozen_.subspan(tensor.offset - layout_.size);
    // A PyTorch module may hold infinities on purpose, as in an attention mask.
    if (layout_.torch_groups.empty() && tensor.dtype == "F32") {
      require_finite(tensor, place.first(element_count(tensor.shape)));
    }
    return std::as_bytes(place).first(exported_bytes(tensor));
  }

  const ParameterLayout& layout_;
  std::span<const std::span<const float>> shards_;
  std::span<const float> frozen_;
  std::deque<std::vector<std::int64_t>> counts_;
};

void write_model_json(Store& store, std::string_view folder, const ModelDescription& model) {
  // An export that has replaced earlier weights must not fail after that.
  const std::string file = export_file(folder, kModelName);
  if (store.size(file) == model.model_json.size() && store.read_text(file) == model.model_json)
    return;
  store.write_text(file, model.model_json, Durability::synced);
}

// No table is kept in memory, so each is read three times: for the header's counts, its ids and its
// rows.
void export_with_tables(Store& store, std::string_view folder, const ParameterLayout& layout,
                        const Manifest& manifest, std::atomic<std::uint64_t>& rows_read) {
  SavedWeights saved = SavedWeights::of_checkpoint(store, manifest, layout);
  const auto scan_all = [&](const auto& take) {
    for (std::size_t index = 0; index < layout.tables.size(); ++index) {
      saved.open_table(layout.tables[index])->scan([&](const RowSet& rows) {
        take(index, rows);
        rows_read += rows.ids.size();
      });
    }
  };
  std::vector<std::uint64_t> counts(layout.tables.size());
  scan_all([&](std::size_t index, const RowSet& rows) { counts[index] += rows.ids.size(); });

  const std::unique_ptr<Upload> file = store.begin_write(export_file(folder, kWeightsName));
  const std::string header = safetensors_header(layout, counts);
  file->append(std::as_bytes(std::span(header)));
  std::vector<std::int64_t> plain;
  scan_all([&](std::size_t index, const RowSet& rows) {
    if (!layout.tables[index].has_plain_ids)
      return file->append(std::as_bytes(std::span(rows.ids)));
    plain.resize(rows.ids.size());
    std::ranges::transform(rows.ids, plain.begin(), plain_id_of);
    file->append(std::as_bytes(std::span(plain)));
  });
  const std::vector<float> weights = saved.read_dense(layout);
  const std::array flat{std::span(weights).first(layout.size)};
  DenseBytes dense(layout, flat, std::span(weights).subspan(layout.size));
  const auto append_dense = [&](std::span<const Parameter> tensors) {
    std::vector<Bytes> parts;
    dense.append(tensors, parts);
    for (const Bytes part : parts) file->append(part);
  };
  const DenseOrder order(layout);
  append_dense(order.before_rows);
  scan_all([&](std::size_t, const RowSet& rows) {
    file->append(std::as_bytes(std::span(rows.values)));
  });
  append_dense(order.after_rows);
  remove_onnx(store, folder);
  file->finish();
}

}  // namespace

void export_weights(Store& store, std::string_view folder, const ModelDescription& model,
                    std::span<const std::span<const float>> shards) {
  const std::string header = safetensors_header(model.layout);
  const std::vector<float> frozen = read_frozen(store, model.layout);
  const DenseOrder order(model.layout);
  DenseBytes dense(model.layout, shards, frozen);
  std::vector<Bytes> parts{std::as_bytes(std::span(header))};
  dense.append(order.before_rows, parts);
  dense.append(order.after_rows, parts);
  remove_onnx(store, folder);
  store.write(export_file(folder, kWeightsName), parts, Durability::synced);
  write_model_json(store, folder, model);
}

Progress export_checkpoint(Store& store, std::string_view folder, const ModelDescription& model,
                           Step step, std::atomic<std::uint64_t>& rows_read) {
  const Manifest manifest = read_manifest(store, step);
  if (model.layout.tables.empty()) {
    const std::vector<float> weights = read_weights(store, manifest);
    export_weights(store, folder, model, std::array{std::span(weights)});
  } else {
    export_with_tables(store, folder, model.layout, manifest, rows_read);
    write_model_json(store, folder, model);
  }
  return manifest.progress;
}

void export_best(Store& store, const ModelDescription& model) {
  remove_onnx(store, kExportFolder);
  copy_file(store, export_file(kBestFolder, kWeightsName), store, kWeightsFile);
  write_model_json(store, kExportFolder, model);
}

bool remove_onnx(Store& store, std::string_view folder) {
  if (!store.size(export_file(folder, kOnnxFile))) return false;
  // The model goes last, so that a crash in between leaves it to be found again.
  store.remove(export_file(folder, kOnnxDataFile));
  store.remove(export_file(folder, kOnnxFile));
  return true;
}

}  // namespace holdfast
