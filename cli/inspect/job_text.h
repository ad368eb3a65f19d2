#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/inspect/columns.h"
#include "cli/inspect/target.h"
#include "core/job/data_spec.h"

namespace holdfast {

/// What `inspect --target` has decided about the data.
struct JobPlan {
  DataSpec data;
  /// An estimate, if only a sample was read.
  std::uint64_t rows = 0;
  bool is_from_sample = false;
  TargetPlan target;
  /// At least one column is an input.
  std::vector<ColumnPlan> columns;
};

/// The job file, with a model and its training that suit the table's size. Throws InputError if a
/// path or a setting is not UTF-8.
std::string job_text(const JobPlan& plan);

}  // namespace holdfast
