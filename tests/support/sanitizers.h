#pragma once

// For a test that takes away the memory or the descriptors that a sanitizer needs for itself.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SKIP_UNDER_SANITIZERS() GTEST_SKIP() << "a sanitizer cannot work within this limit"
#else
#define SKIP_UNDER_SANITIZERS() static_cast<void>(0)
#endif
