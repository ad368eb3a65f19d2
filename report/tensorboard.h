#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/storage/model_directory.h"
#include "report/job_observer.h"

// TensorBoard's event files: TFRecord files of Event messages.

namespace holdfast {

// Each `_record` function gives one whole record.

/// Makes readers forget all that they have of `step` and after it.
std::string restart_record(Step step, double time);
std::string point_record(const CurvePoint& point);
std::string evaluation_record(const Evaluated& evaluation, std::span<const EvalImage> images,
                              double time);

/// Writes the records of one of TensorBoard's runs, into files that sort after those of earlier
/// writers. For one thread.
class EventWriter {
 public:
  /// `folder` is a path or a URL. Nothing is touched before the first record.
  explicit EventWriter(std::string folder) : folder_(std::move(folder)) {}

  /// Blocks. If it throws Error, none of `records` counts, and it may be called again.
  void append(std::string_view records, double time);

 private:
  void append_in_place(std::string_view bytes) const;

  std::string folder_;
  std::string name_;
  std::uint64_t size_ = 0;
  /// An object cannot grow, so all of it is sent again.
  std::unique_ptr<ModelDirectory> bucket_;
  std::string object_;
};

}  // namespace holdfast
