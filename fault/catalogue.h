#pragma once

#include <set>
#include <vector>

#include "fault/manifest.h"

// The checkpoints of a model directory, taken together. These functions block and throw Error.

namespace holdfast {

/// The steps that have a manifest. Step 0 needs none: it is made from the seed.
std::set<Step> list_checkpoints(const Store& store);

/// Clears up after `newest` has been published: removes the files in its folder that it does not
/// list, and every earlier folder but those of `kept`.
void prune_checkpoints(Store& store, const Manifest& newest, const std::set<Step>& kept);

/// Unpublishes the checkpoints after `step`, so that no recovery returns to them. Their manifests
/// are kept under another name until training has passed them.
void abandon_checkpoints_after(Store& store, Step step);

/// The message for a job that has had checkpoints and can use none, of which `cause` is the first.
std::string no_whole_checkpoint(std::string_view cause);

}  // namespace holdfast
