#pragma once

#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast {

/// Runs the program itself, with emulated GPUs in the place of the CUDA and NCCL modules.
class GpuJobs : public JobTest {
 protected:
  /// What goes before a command, for a host with GPUs of these capabilities.
  std::string with_gpus(std::string_view capabilities) const {
    return fmt::format(
        "LD_LIBRARY_PATH='{}'${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}} EMULATED_GPUS={} "
        "EMULATED_FAULT='{}' ",
        HOLDFAST_STAND_INS, capabilities, path("fault").string());
  }
  void leave_slices_open() const {
    constexpr std::string_view kSlices = "slices = 5\n";
    std::string job = read_file(path("job.toml"));
    write_file(path("job.toml"), job.erase(job.find(kSlices), kSlices.size()));
  }

  double final_loss() const { return result().eval.front().second; }
  std::string log_of(std::string_view replica) const {
    return read_file(path(fmt::format("out/logs/{}.log", replica)));
  }
};

}  // namespace holdfast
