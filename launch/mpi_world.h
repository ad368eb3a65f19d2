#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "launch/vigil.h"

namespace holdfast {

/// MPI, for as long as the ranks need to find each other. It is finalized before any child starts:
/// Open MPI ends the job if a process that has initialized it dies.
///
/// MPI's calls have no deadline, so if the object lives longer than `patience` the process says so
/// and exits with kStopped. A process may make one, on its main thread.
class MpiWorld {
 public:
  explicit MpiWorld(Duration patience);
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  MpiWorld(MpiWorld&&) = delete;
  MpiWorld& operator=(MpiWorld&&) = delete;
  ~MpiWorld();

  std::size_t rank() const { return static_cast<std::size_t>(rank_); }
  /// Every rank's `text`, by rank.
  std::vector<std::string> all_gather(std::string_view text) const;

 private:
  Vigil vigil_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace holdfast
