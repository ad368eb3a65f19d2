#pragma once

#include <optional>
#include <string>

#include "core/job/cluster_spec.h"
#include "launch/train.h"

// What Kubeflow and Google's training services say through the environment. These functions throw
// InputError, naming the variable or the flag.

namespace holdfast {

struct DescribedCluster {
  /// JSON in TF_CONFIG's layout, or nothing but blanks.
  std::string text;
  TfConfig config;
};

/// TF_CONFIG, or Google's CLUSTER_SPEC if only that lists a cluster.
DescribedCluster described_cluster();

/// The trial of Google's tuning service that this process is part of.
std::optional<std::string> google_trial();

/// The model directory, from the flags or else the environment. In a trial it is the trial's own.
std::string model_dir_of(const TrainOptions& options);

/// Where Vertex AI looks for a job's results; nowhere, if that has not started it.
Destinations vertex_destinations();

}  // namespace holdfast
