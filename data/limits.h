#pragma once

#include <cstdint>

// What is larger than these is refused at once, since it is more likely damage than data.

namespace holdfast {

inline constexpr std::uint64_t kMaxRecordBytes = 256 << 20;
inline constexpr std::uint64_t kMaxLineBytes = 16 << 20;
/// The columns of CSV and TSV, each of which takes a hundred bytes or more however empty it is.
inline constexpr std::uint64_t kMaxTableColumns = 1 << 18;
inline constexpr std::uint64_t kMaxLabelMapBytes = 2 << 20;
/// What Arrow may hold for one reader: Parquet's pages, or the wanted columns of a record batch.
inline constexpr std::int64_t kMaxColumnBytes = 4LL << 30;
/// The ids of one cross in one record.
inline constexpr std::uint64_t kMaxCombinations = 1 << 20;
/// The columns that `data.window` keeps in memory: as they are read, and again once prepared.
inline constexpr std::uint64_t kMaxSeriesBytes = 1'000'000'000;

/// A compressed stream may grow to any size up to the first, and beyond it by the second at most.
inline constexpr std::uint64_t kFreelyInflatedBytes = 256 << 20;
inline constexpr std::uint64_t kMaxInflation = 500;
/// How much of the past a compressed stream may refer to, which each of its readers holds.
inline constexpr std::uint64_t kMaxWindowBytes = 128 << 20;

// Bounds on the work of fair sampling, by the size on disk. Each keeps a step to seconds.

/// Data up to this size is all decoded before step 1.
inline constexpr std::uint64_t kMostCheckedBytes = 64 << 20;
/// Up to this size, files that cannot be cut are read to their ends for statistics and for each
/// shuffle buffer.
inline constexpr std::uint64_t kMostRereadBytes = 256 << 20;
/// Up to this size every byte is digested, by each process that reads it. Checkpoints store the
/// digests.
inline constexpr std::uint64_t kMostDigestedBytes = 1 << 30;
/// Up to this size every row is read for the names of classes.
inline constexpr std::uint64_t kMostSearchedBytes = 2ULL << 30;

}  // namespace holdfast
