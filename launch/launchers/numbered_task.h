#pragma once

#include <optional>

#include "launch/launchers/launchers.h"

namespace holdfast {

/// Which of several tasks this process is, if its launcher only numbers them. The innermost
/// launcher counts, which is the first of these: torchrun; mpirun, for a rank that has used MPI
/// before; the mpiexec of MPICH or Intel MPI; srun; and the RANK, WORLD_SIZE and MASTER_ADDR of a
/// PyTorchJob.
///
/// Nothing for a single task, or for one that `flags` make a job by itself or give a role. Throws
/// InputError, naming the variable or the flag.
std::optional<TaskNumber> numbered_task(const ClusterFlags& flags = {});

}  // namespace holdfast
