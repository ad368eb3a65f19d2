#pragma once

#include "report/console.h"
#include "report/result.h"

namespace holdfast {

/// Tells tuning services a finished job's scores: in a line each, as "eval_accuracy=0.979400000",
/// and in Google's file of metrics if the job is a trial of Google's. Throws Error if that file
/// cannot be written.
void report_metrics(const Result& result, Console& console);

}  // namespace holdfast
