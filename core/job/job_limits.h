#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/job/value.h"

// A few lines of a job can stand for any amount of text. These limits and Value::kMaxDepth keep
// what they become to a few hundred megabytes. docs/job-file.md states them.

namespace holdfast {

inline constexpr std::size_t kMaxLayers = 10'000;
inline constexpr std::size_t kMaxBlockDepth = 32;
/// In all the uses of blocks.
inline constexpr std::uint64_t kMaxExpandedValues = 500'000;
/// In all ranges.
inline constexpr std::uint64_t kMaxExpandedNames = 500'000;
/// Each field of an id feature and each part of a cross has a copy of its boundaries and texts.
inline constexpr std::uint64_t kMaxIdSettingBytes = 64 << 20;
inline constexpr std::size_t kMaxLosses = 1000;
/// In one table of a --set, each of which is looked for among those before it.
inline constexpr std::size_t kMaxKeysInSetting = 10'000;

/// How many values or names a text of so many bytes counts as.
constexpr std::uint64_t weight_of_text(std::size_t bytes) { return 1 + (bytes / 64); }

/// Throws InputError for a value that lies deeper than Value::kMaxDepth.
[[noreturn]] void refuse_depth(const Value& value);

/// `text` without its middle if it is long, for a path or an origin that many values will repeat.
std::string abridged(std::string_view text);

}  // namespace holdfast
