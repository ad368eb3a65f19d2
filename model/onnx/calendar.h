#pragma once

#include <span>

#include "core/job/job.h"
#include "model/onnx/builder.h"

namespace holdfast {

/// The sine and the cosine of each part, along a new last axis, for int64 `seconds` since 1970.
Symbol calendar_waves(const Symbol& seconds, std::span<const CalendarPart> parts);

}  // namespace holdfast
