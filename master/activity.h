#pragma once

#include <cstdint>
#include <string>

#include "core/base/ids.h"

namespace holdfast {

/// What a job is doing, apart from its steps.
struct Activity {
  enum class Kind : std::uint8_t {
    training,
    stopping,
    saving,
    saving_to_evaluate,
    pulling_weights,
    writing_export,
    writing_best,
    awaiting_evaluator,
    evaluating,
    listing_segment,
    /// Nothing is wrong however long it lasts.
    awaiting_data
  };

  /// How far the activity has come. A value that has not been seen lately shows that the job has
  /// not stalled.
  struct ProgressMark {
    Kind kind = Kind::training;
    /// The checkpoint that is being worked on; 0 for an export.
    Step step = 0;
    /// Counts rows, examples or parts.
    std::uint64_t count = 0;

    bool operator==(const ProgressMark&) const = default;
  };

  ProgressMark mark;
  /// For people only. Empty during training.
  std::string text;

  bool is_training() const { return mark.kind == Kind::training; }
};

}  // namespace holdfast
