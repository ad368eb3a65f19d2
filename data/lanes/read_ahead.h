#pragma once

#include <memory>

#include "data/dataset.h"

namespace holdfast {

/// Gives what `dataset` would. After each slice, a thread of its own reads that lane's next.
std::unique_ptr<Dataset> read_ahead(std::unique_ptr<Dataset> dataset);

}  // namespace holdfast
