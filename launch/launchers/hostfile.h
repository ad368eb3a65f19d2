#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "launch/train.h"

namespace holdfast {

/// Runs the job under mpirun, with the options that let it outlive a killed rank. Those hide every
/// failure from mpirun's own status, so the true one is read from the model directory. SIGTERM and
/// Ctrl-C become a `holdfast stop`, since a signalled mpirun leaves no time to save. Throws
/// InputError.
End train_on_hosts(TrainOptions options, const std::filesystem::path& hostfile);

/// For a rank that ends with kBadInput: lets `train_on_hosts` know, if that started it.
void note_refusal();

/// The options for the mpirun whose `--version` says `version`. Throws InputError unless it is Open
/// MPI's.
std::vector<std::string> recovery_options(std::string_view version);

/// The arguments that give a `holdfast train` these options.
std::vector<std::string> train_arguments(const TrainOptions& options);

}  // namespace holdfast
