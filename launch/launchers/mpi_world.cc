#include "launch/launchers/mpi_world.h"

#include <fmt/core.h>

#include <cstdlib>

#include "core/base/error.h"
#include "launch/launchers/mpirun.h"

namespace holdfast {

MpiWorld::MpiWorld(Duration timeout, Use use) : timeout_(timeout) {
  const bool is_for_training = use == Use::training;
  // So that a rank can leave a job that goes on, without waiting in MPI_Finalize for the others.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread reads the environment yet.
  if (is_for_training) ::setenv("OMPI_MCA_async_mpi_finalize", "1", 0);
  watchdog_.emplace("the other MPI ranks", timeout);
  session_ = start_mpi(mpirun_prefix(), is_for_training);

  const std::vector<std::string> hosts = all_gather(own_host());
  // Another installation's library may take each rank for a world of its own.
  if (const std::uint32_t started = ranks_started(); started > 0 && started != hosts.size()) {
    throw InputError(
        fmt::format("mpirun started {} ranks, and the MPI library sees {}; put the folder of this "
                    "mpirun's own libmpi.so.40 first in LD_LIBRARY_PATH",
                    started, hosts.size()));
  }
  remember_place(place_among(hosts, rank()));
}

MpiWorld::~MpiWorld() {
  if (!watchdog_) watchdog_.emplace("MPI to end", timeout_);
  session_.reset();
}

}  // namespace holdfast
