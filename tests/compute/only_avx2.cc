// Preloaded into a program, this keeps Highway's kernels from AVX-512, for which Highway has no
// environment variable as oneDNN does.

#include <hwy/targets.h>

namespace {

// The better a target, the lower its bit.
[[gnu::constructor]] void disable_better_targets() { hwy::DisableTargets(HWY_AVX2 - 1); }

}  // namespace
