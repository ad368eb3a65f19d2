#pragma once

#include <optional>

#include "launch/launchers/launchers.h"

namespace holdfast {

/// Which of srun's tasks this process is. Nothing unless srun itself has started several: a batch
/// script, a shell in an allocation and mpirun's ranks have Slurm's variables too. Throws
/// InputError, naming the variable.
std::optional<TaskNumber> srun_task();

}  // namespace holdfast
