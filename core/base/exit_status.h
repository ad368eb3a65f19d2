#pragma once

namespace holdfast {

inline constexpr int kFinished = 0;
inline constexpr int kFailed = 1;
/// Bad usage, job file or data, found before step 1.
inline constexpr int kBadInput = 2;
inline constexpr int kInterrupted = 130;
/// Platforms read this as "restart me", so it is only for where an unchanged restart helps.
inline constexpr int kStopped = 143;

}  // namespace holdfast
