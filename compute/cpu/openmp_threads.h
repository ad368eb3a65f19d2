#pragma once

#include <omp.h>

#include <optional>

#include "core/math/denormals.h"

namespace holdfast {

/// Sets the calling thread's OpenMP thread count for as long as it lives. That is where oneDNN
/// learns how many threads to use.
class OpenMpThreads {
 public:
  explicit OpenMpThreads(int threads) {
    omp_set_num_threads(threads);
    omp_set_dynamic(0);
    // A new OpenMP thread would inherit the flush mode and an old one would not, so only a single
    // thread flushes denormals.
    if (threads == 1) flush_.emplace();
  }
  OpenMpThreads(const OpenMpThreads&) = delete;
  OpenMpThreads& operator=(const OpenMpThreads&) = delete;
  OpenMpThreads(OpenMpThreads&&) = delete;
  OpenMpThreads& operator=(OpenMpThreads&&) = delete;
  ~OpenMpThreads() {
    omp_set_num_threads(saved_threads_);
    omp_set_dynamic(saved_dynamic_);
  }

 private:
  int saved_threads_ = omp_get_max_threads();
  int saved_dynamic_ = omp_get_dynamic();
  std::optional<FlushDenormals> flush_;
};

}  // namespace holdfast
