#pragma once

namespace holdfast {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

}  // namespace holdfast

// For a test that takes away the memory or the descriptors that a sanitizer needs for itself.
#define SKIP_UNDER_SANITIZERS() \
  if (holdfast::kIsSanitized) GTEST_SKIP() << "a sanitizer cannot work within this limit"
