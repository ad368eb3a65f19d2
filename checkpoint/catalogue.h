#pragma once

#include <optional>
#include <set>
#include <vector>

#include "checkpoint/manifest.h"

// The checkpoints of a model directory, taken together. These functions block and throw Error.

namespace holdfast {

struct CheckpointPath {
  std::string model_dir;
  Step step = 0;
};

/// Nothing unless `path` is "MODEL_DIR/checkpoints/step-N".
std::optional<CheckpointPath> parse_checkpoint_path(std::string_view path);

/// The steps that have a manifest. Step 0 is never among them: it is made from the seed, or
/// can be made again from `init.from`.
std::set<Step> list_checkpoints(const Store& store);

/// Clears up after `newest` has been published: removes the files in its folder that it does not
/// list, and every earlier folder but those of `kept`, and the row files that none of these needs
/// and that are not `spared`.
void prune_checkpoints(Store& store, const Manifest& newest, const std::set<Step>& kept,
                       std::set<std::string> spared = {});

/// Removes all that was written for a checkpoint. No other checkpoint may build on it.
void remove_checkpoint(Store& store, Step step);

/// Unpublishes the checkpoints after `step`, so that no recovery returns to them. Their manifests
/// are kept under another name until training has passed them.
void abandon_checkpoints_after(Store& store, Step step);

/// The message for a job that has had checkpoints and can use none, of which `cause` is the first.
std::string no_whole_checkpoint(std::string_view cause);

}  // namespace holdfast
