#pragma once

#include "data/checks/sample.h"

namespace holdfast {

/// Lets new data settle an order of day and month that the training data left open, as ISO dates
/// do. `job` is the sample's. Throws as a RecordReader does.
void settle_date_orders(const Sample& sample, Job& job);

}  // namespace holdfast
