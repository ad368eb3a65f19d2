#pragma once

#include <memory>

#include "core/job/job.h"
#include "core/provider/segment.h"
#include "data/dataset.h"

// The built-in readers' side of `data.follow`. docs/following.md says what a segment is.

namespace holdfast {

/// Watches the job's `data.train`. It reads nothing yet. If the job has a listing, the segment that
/// this is of counts as the earliest, so that training begins with what the features were learnt
/// from.
std::unique_ptr<SegmentSource> watch_segments(Job job);

/// Opens a segment as `open_dataset` opens training data. For scoring it is always shuffled, so
/// that its first examples are a fair sample.
std::unique_ptr<Dataset> open_segment_data(Job job, const Segment& segment, bool is_for_scoring);

}  // namespace holdfast
