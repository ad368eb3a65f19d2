#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/survey.h"
#include "fault/manifest.h"
#include "model/model.h"

namespace holdfast {

/// A job that has passed the checks that come before step 1.
struct CheckedJob {
  Job job;
  ModelSummary model;
  DataSurvey data;

  Recipe recipe() const { return {.job = job, .train_files = data.train_files}; }
  /// "407,050 parameters, 60,000 examples, batches of 128 in 4 slices".
  std::string summary() const;
  /// What the survey has seen, a line each, without its warnings.
  std::vector<std::string> notes() const;
};

/// Checks the model, and the data that `roles` read: a server's host need not have any. It says so
/// if that is slow. Throws InputError, with every problem that it finds.
CheckedJob check_job(Job job, std::span<const Role> roles);

/// Checks, without writing, that this process could make or use the directory. Throws InputError.
void check_model_dir(const std::string& model_dir);

}  // namespace holdfast
