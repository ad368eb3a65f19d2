#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/saved_weights.h"

namespace holdfast {

// A job that starts from saved weights copies them into its own directory as the checkpoint of step
// 0, so that the other directory may go. These functions block, and throw Error.

/// The shard file of the checkpoint of step 0. The names of its row files end in this too.
inline constexpr std::string_view kOriginShardName = "shard-0.bin";

/// Which of a model's tensors and tables are among some saved weights, by name and shape.
struct TensorMatch {
  /// By tensor, the frozen ones last; null where there is none.
  std::vector<const StoredTensor*> tensors;
  std::vector<bool> tables;
  std::size_t count = 0;
  /// A line for each tensor that starts afresh, and for each saved one that is not used.
  std::vector<std::string> mismatches;
};

/// The result points into `saved`.
TensorMatch match_tensors(const ParameterLayout& layout, const SavedWeights& saved);

/// Reads all that `layout` would take, and throws unless it is whole and finite.
void verify_weights(SavedWeights& saved, const ParameterLayout& layout);

/// Takes from `saved` what matches, or with `init.restore = "all"` the optimizers' state too, and
/// draws the rest from the seed. It writes the frozen tensors as well.
void write_initial_checkpoint(Store& store, const Recipe& recipe, SavedWeights& saved);

/// Starts from `whole`, the flat vector and the frozen tensors after it, with fresh optimizer
/// state. Each table starts with the rows of its entry in `tables`, or empty if that is null or
/// missing. It writes the frozen tensors as well. Throws InputError if a tensor to be trained is
/// not finite, or the model could not be exported.
void write_initial_checkpoint(Store& store, const Recipe& recipe, std::span<const float> whole,
                              std::vector<SavedTable*> tables = {});

/// The flat vector and the frozen tensors of version 0, for a job that starts from its seed.
std::vector<float> seeded_weights(const Job& job, const ParameterLayout& layout);

/// For a job that starts from its seed: writes the frozen tensors, if it has any.
void write_seeded_frozen(Store& store, const Recipe& recipe);

}  // namespace holdfast
