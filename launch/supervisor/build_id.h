#pragma once

#include <string_view>

namespace holdfast {

/// The release and a digest of the sources and the compiler, as in "0.1.0+3fa9c2d1e0b4". The
/// command and the Python package's library of one build have the same. cmake/build_id.cmake
/// defines it.
std::string_view build_id();

}  // namespace holdfast
