#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/protocol/control_messages.h"
#include "core/provider/recipe.h"
#include "core/storage/store.h"

// A checkpoint is the folder checkpoints/step-N: a file for each shard, and the manifest that
// publishes them. docs/model-directory.md has the format. These functions block.

namespace holdfast {

/// A checkpoint's file is missing, torn or altered. The message names it.
class DamagedCheckpoint : public Error {
 public:
  using Error::Error;
};

/// Whether `error` is a DamagedCheckpoint.
bool is_damage(const std::exception_ptr& error);

/// The rows that one checkpoint wrote: a file for each shard and table, by shard.
struct RowFileSet {
  Step step = 0;
  std::vector<RowFile> files;
};

struct Manifest {
  Recipe recipe;
  Progress progress;
  std::vector<ShardFile> shards;
  /// The checkpoint's chain, oldest first: a layer with all rows, and then layers of changes up to
  /// this step. Empty without tables.
  std::vector<RowFileSet> rows;
  /// The master's EvalHistory as JSON; it may be empty.
  std::string eval_history;
  /// With `data.follow`, its SegmentList likewise.
  std::string segments;
  /// The identities of the last checkpoints whose rows this one's chain goes on from, oldest first.
  /// A reader that holds one of those, of step N, needs only the layers after N.
  std::vector<std::uint64_t> ancestors;
};

inline constexpr std::size_t kMostAncestors = 256;

/// A digest of what the checkpoint has written itself.
std::uint64_t identity_of(const Manifest& manifest);

inline constexpr std::string_view kCheckpointsFolder = "checkpoints";
/// Later checkpoints share row files, so those are in no checkpoint's folder.
inline constexpr std::string_view kRowsFolder = "checkpoints/rows";
inline constexpr std::string_view kManifestName = "manifest.json";

/// "checkpoints/step-N".
std::string checkpoint_folder(Step step);
/// "checkpoints/step-N/`name`".
std::string checkpoint_file(Step step, std::string_view name);

/// "step-N-since-M-table-T-`shard_name`".
std::string row_file_name(Step step, Step since, std::size_t table, std::string_view shard_name);
std::string row_file_path(std::string_view name);

/// Throws DamagedCheckpoint unless a checkpoint's file is there, with so many bytes.
void require_size(const Store& store, const std::string& name, std::uint64_t bytes);

/// Publishes a checkpoint whose shards are on disk. Throws Error.
void write_manifest(Store& store, const Manifest& manifest);
/// Throws DamagedCheckpoint, or InputError if a later release wrote it.
Manifest read_manifest(const Store& store, Step step);

/// The recipe as JSON, with the listings of the job's sources.
std::string to_json(const Recipe& recipe);
/// Throws InputError, naming `origin`.
Recipe recipe_from_json(std::string_view text, std::string_view origin);

}  // namespace holdfast
