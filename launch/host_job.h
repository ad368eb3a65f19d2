#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "launch/launchers/launchers.h"
#include "launch/preflight.h"

namespace holdfast {

/// A job and this supervisor's part in it.
struct HostJob {
  CheckedJob checked;
  ClusterSpec spec;
};

/// Settles a job that runs on this host alone, with these GPUs.
ClusterSpec settle_local_job(Job& job, ClusterFlags flags,
                             const std::optional<std::string>& model_dir, const GpuCensus& census);

/// Settles and checks a job that runs on this host alone, for the GPUs that prove fit. Throws as
/// `check_job` does.
HostJob check_local_job(const Job& job, const ClusterFlags& flags,
                        const std::optional<std::string>& model_dir);

/// Settles a job for the cluster that `tf_config` describes. Its tasks cannot see each other's
/// GPUs, so they take each worker to have one only if the job says `cuda`.
ClusterSpec settle_configured_job(Job& job, const ClusterFlags& flags, std::string_view tf_config,
                                  const std::optional<std::string>& model_dir);

/// Settles a job for srun's tasks or SageMaker's hosts, which are taken to be alike.
ClusterSpec settle_numbered_job(Job& job, ClusterFlags flags, const TaskNumber& own,
                                const std::string& model_dir, const GpuCensus& census);

/// The slices that the launcher of this process will probably settle on, before its tasks have met.
std::uint32_t likely_slices(Job job, const ClusterFlags& flags, const std::string& model_dir,
                            const GpuCensus& census);

}  // namespace holdfast
