#pragma once

#include <optional>
#include <string>

#include "core/net/job_key.h"
#include "core/net/sealed_box.h"
#include "core/storage/model_directory.h"

// A bucket has no private files, so the job's key is not stored in one. A newcomer proves that it
// may write there by leaving a public key, and a supervisor that has the job's key seals it to
// that. These functions block, and throw Error.

namespace holdfast {

/// The job's key: from HOLDFAST_KEY or a folder's private file, and different for each directory.
/// Nothing if it must be exchanged.
std::optional<JobKey> key_for(ModelDirectory& directory);

/// Tells a random key from others, and gives nothing of it away.
std::uint64_t mark_of(const JobKey& key);

/// Answers every request that is waiting, if `key` is the run's.
void answer_key_requests(Store& store, const JobKey& key);

/// One process's request. For one thread.
class KeyRequest {
 public:
  /// `store` must outlive it.
  explicit KeyRequest(Store& store) : store_(store) { post(); }
  KeyRequest(const KeyRequest&) = delete;
  KeyRequest& operator=(const KeyRequest&) = delete;
  KeyRequest(KeyRequest&&) = delete;
  KeyRequest& operator=(KeyRequest&&) = delete;
  /// Removes its files, if it can.
  ~KeyRequest();

  /// The key with this mark, if it has come. It asks again if another has.
  std::optional<JobKey> poll(std::uint64_t mark);

 private:
  void post();
  std::string file_in(std::string_view folder) const;

  Store& store_;
  BoxRecipient recipient_;
};

}  // namespace holdfast
