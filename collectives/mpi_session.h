#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// MPI_COMM_WORLD, from MPI_Init to MPI_Finalize. It belongs to the main thread. No call has a
/// deadline, and Open MPI ends the process if one fails.
class MpiSession {
 public:
  MpiSession() = default;
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
  MpiSession(MpiSession&&) = delete;
  MpiSession& operator=(MpiSession&&) = delete;
  virtual ~MpiSession() = default;

  virtual std::size_t rank() const = 0;
  /// Whether an MpiChannel may call MPI from another thread.
  virtual bool allows_channels() const = 0;
  /// Every rank's `text`, by rank.
  virtual std::vector<std::string> all_gather(std::string_view text) const = 0;
};

/// Loads the machine's Open MPI, from under `prefix` if it is there, and initializes it. A rank of
/// mpirun can do so once, even in different processes. Throws InputError if there is no Open MPI.
std::unique_ptr<MpiSession> start_mpi(const std::filesystem::path& prefix, bool for_channels);

}  // namespace holdfast
