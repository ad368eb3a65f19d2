#pragma once

#include <memory>
#include <vector>

#include "collectives/forwarding_group.h"

namespace holdfast {

/// A group of MPI processes; `world_ranks` are its members' ranks in MPI_COMM_WORLD, by rank. Sums
/// are made in rank order, so their bytes are those of the project's transport.
///
/// The caller has initialized MPI, with MPI_THREAD_SERIALIZED if the calls come from another
/// thread, and makes no MPI call during one. MPI reports no dead peer, so such a call ends at its
/// deadline or on `abort`. The survivors can then make a group without it. `roster.id` is the
/// messages' tag: Error is thrown if it is beyond MPI's limit, which is at least 32,767. From now
/// on MPI_COMM_WORLD returns its errors.
std::unique_ptr<ForwardingGroup> make_mpi_group(Roster roster, std::vector<int> world_ranks);

}  // namespace holdfast
