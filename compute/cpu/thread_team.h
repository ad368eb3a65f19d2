#pragma once

#include <omp.h>

#include <optional>

#include "core/math/denormals.h"

namespace holdfast {

/// oneDNN asks OpenMP how many threads to use, and OpenMP keeps an answer for each calling thread.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads) {
    omp_set_num_threads(threads);
    omp_set_dynamic(0);
    // A new thread would inherit the mode and an old one would not, so a team does without it.
    if (threads == 1) flush_.emplace();
  }
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ThreadTeam(ThreadTeam&&) = delete;
  ThreadTeam& operator=(ThreadTeam&&) = delete;
  ~ThreadTeam() {
    omp_set_num_threads(saved_threads_);
    omp_set_dynamic(saved_dynamic_);
  }

 private:
  int saved_threads_ = omp_get_max_threads();
  int saved_dynamic_ = omp_get_dynamic();
  std::optional<FlushDenormals> flush_;
};

}  // namespace holdfast
