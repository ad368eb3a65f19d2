#include "launch/stop_request.h"

#include <thread>

#include "core/base/error.h"
#include "core/storage/file_names.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

constexpr int kStopAttempts = 10;
constexpr Duration kBetweenStopAttempts = std::chrono::milliseconds(20);

/// Frees an inode, for a disk that takes no further file. The master writes its status again if it
/// can, and so may take the inode first.
void remove_status(Store& store) {
  try {
    store.remove(kStatusFile);
  } catch (const Error&) {
    return;  // The failure to write is the one to report.
  }
}

}  // namespace

void request_stop(Store& store) {
  if (store.size(kStopFile)) return;
  if (is_url(store.locate(""))) return store.write_text(kStopFile, kStopText, Durability::cached);
  for (int attempt = 1;; ++attempt) {
    try {
      return store.write_text(kStopFile, "", Durability::cached);  // An empty file needs no block.
    } catch (const Error&) {
      if (attempt == kStopAttempts) throw;
    }
    std::this_thread::sleep_for(kBetweenStopAttempts);
    remove_status(store);
  }
}

}  // namespace holdfast
