#pragma once

#include <vector>

#include "core/base/log.h"
#include "tests/sim/script.h"

namespace holdfast::sim {

/// Runs a script's commands on the simulator, without any random draw, and returns the output of
/// each block. Throws ScriptError, naming the line, for a bad command, for a wait that does not
/// end, and for a broken invariant. `log` gets the run's whole history, and may be empty.
///
/// The commands are listed in scripted_run.cc, and by the error for an unknown one.
std::vector<Lines> run_script(const std::vector<ScriptBlock>& blocks, const Log& log = {});

}  // namespace holdfast::sim
