#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "checkpoint/manifest.h"

// Writes model.safetensors and model.json into a folder of the model directory. These functions
// block, and throw Error.

namespace holdfast {

/// `shards` are the flat weights, end to end, of a model without tables. No tensor is copied.
void export_weights(Store& store, std::string_view folder, const ModelDescription& model,
                    std::span<const std::span<const float>> shards);

/// Returns how far training had come at that checkpoint. Tables stream through in bounded memory,
/// and `rows_read` counts up for another thread to show. Damage is thrown as DamagedCheckpoint.
Progress export_checkpoint(Store& store, std::string_view folder, const ModelDescription& model,
                           Step step, std::atomic<std::uint64_t>& rows_read);

/// Makes best/ the export.
void export_best(Store& store, const ModelDescription& model);

/// Removes what `holdfast export` made of the model in `folder`, which is about to be replaced.
/// False if there was nothing.
bool remove_onnx(Store& store, std::string_view folder);

}  // namespace holdfast
