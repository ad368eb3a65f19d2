#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/job/job.h"
#include "data/dataset.h"
#include "data/survey.h"

namespace holdfast {

/// The source that `--data` names for the job's features: patterns, or "FEATURE=FILE" for each.
/// What exists as a path is one. Files for features that are only in `known` are passed over.
/// Throws InputError.
Source source_from_flags(std::span<const std::string> flags, const Job& job, const Job& known);

/// A trained job with what `--set` may still change, and without its sources, holdout and `[eval]`.
/// Throws InputError.
Job with_overrides(Job job, std::span<const std::string> overrides);

/// Checks the job's evaluation data, and tells standard error what a user should know of it.
/// Throws InputError.
DataSurvey survey_aloud(Job& job);

/// Throws InputError, ending with `advice`, if the first file of the job's evaluation data lacks
/// one of the columns. Whatever else is wrong with the data, it leaves to the survey.
void require_columns(const Job& job, std::span<const std::string> columns, std::string_view advice);

/// Reads on from `request` into as many of `batches` as the data lasts for, and returns those.
std::span<Batch> read_batches(Dataset& data, SliceRequest& request, std::span<Batch> batches);

/// Prints a warning on standard error.
void warn_aloud(std::string_view warning);

}  // namespace holdfast
