#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/ids.h"
#include "core/storage/model_directory.h"

// What a model directory offers to be served, found without reading it. `weights` is "final",
// "best" or "step-N". All of this blocks, and throws Error.

namespace holdfast {

struct Publication {
  enum class Kind : std::uint8_t { checkpoint, exported };

  Kind kind = Kind::exported;
  /// Nothing for an export that no result.json tells of.
  std::optional<Step> step;
  /// Of an export; it may be empty.
  std::string folder;
  /// It changes with the checkpoint's manifest, or the export's weights. 0 if there is no such
  /// file.
  std::uint64_t stamp = 0;
  /// Likewise, with the export's model.json.
  std::uint64_t json_stamp = 0;

  bool is_checkpoint() const { return kind == Kind::checkpoint; }
  bool operator==(const Publication&) const = default;
};

Publication checkpoint_at(const Store& store, Step step);

/// What a server that follows should have: a finished job's export, or else the newest checkpoint,
/// or else any export.
std::optional<Publication> newest_publication(const Store& store, std::string_view weights);
/// What `predict` would take. It may be missing.
Publication named_publication(const Store& store, std::string_view weights);

/// False once its files have been pruned or replaced.
bool is_still_published(const Store& store, const Publication& publication);
/// The present time if that cannot be told.
std::chrono::system_clock::time_point time_of(const ModelDirectory& store,
                                              const Publication& publication);

/// Tells when `newest_publication` is worth calling. A look at a bucket takes several billed
/// requests, so there it reads the job's status instead, and looks when that changes. For one
/// thread.
class PublicationWatch {
 public:
  /// `store` must outlive it.
  PublicationWatch(const Store& store, std::string_view weights);

  /// The time between calls of `may_have_changed`.
  Duration pause() const;
  bool may_have_changed(Instant now);

 private:
  const Store& store_;
  bool is_bucket_;
  /// The status says nothing of best/.
  bool heeds_status_;
  // As last read. The state is empty if there was no status.
  std::string state_;
  Step checkpoint_ = 0;
  Instant eager_until_;
  Instant next_look_;
};

}  // namespace holdfast
