#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace holdfast {

/// Dimensions, outermost first. An example's shape leaves out the batch; a scalar's is empty.
using Shape = std::vector<std::int64_t>;

std::size_t element_count(const Shape& shape);

/// "[28, 28]".
std::string to_string(const Shape& shape);

}  // namespace holdfast
