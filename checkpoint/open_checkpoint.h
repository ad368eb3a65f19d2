#pragma once

#include <memory>

#include "checkpoint/manifest.h"

namespace holdfast {

/// A view of `store` that reads the manifest's shards and row files through descriptors that it
/// opens now. On a local disk they then stay readable after the job has pruned them; in a bucket or
/// over NFS a read may still fail. It cannot be written to, and `store` must outlive it. Blocks.
/// Throws DamagedCheckpoint if a file is missing or torn, and otherwise as `store` does.
std::shared_ptr<const Store> open_checkpoint_files(const Store& store, const Manifest& manifest);

}  // namespace holdfast
