#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace holdfast {

/// Parquet of the rows from `first` on, in groups of the given sizes. Row N has
/// - `id`: N;
/// - `name`: "n" and N's last digit, or null if that is 3;
/// - `halves`: a list of N % 3 times N / 2.0;
/// - `noise`: 8 bytes that do not compress.
std::string parquet_bytes(const std::vector<std::size_t>& groups, std::int64_t first = 0);

}  // namespace holdfast
