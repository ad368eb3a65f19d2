#pragma once

#include <optional>

#include "core/base/file_descriptor.h"
#include "launch/supervisor/host_setup.h"
#include "launch/train.h"

namespace holdfast {

/// Tells the Python process that has started `holdfast train` how the run has ended. The run stops
/// if that process dies.
class TrainReport {
 public:
  /// Owns the descriptor. It must outlive the training with `options`, which it changes.
  TrainReport(int descriptor, TrainOptions& options);
  TrainReport(const TrainReport&) = delete;
  TrainReport& operator=(const TrainReport&) = delete;

  /// Writes a JSON object: `line`, `is_chief`, and `result` if this very job has finished. Throws
  /// Error.
  void send(const End& end) const;

 private:
  FileDescriptor file_;
  const TrainOptions& options_;
  std::optional<PreparedJob> job_;
};

}  // namespace holdfast
