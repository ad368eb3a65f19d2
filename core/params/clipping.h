#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/base/thread_pool.h"
#include "core/params/blocks.h"
#include "core/params/layout.h"
#include "core/params/row_sums.h"

namespace holdfast {

/// `optimizer.clip_norm` and `clip_value`, for the part of a batch's summed gradient that lies in
/// one range of the flat vector, and for rows. Statistics are neither measured nor clipped.
///
/// Squares are rounded only within a block or a row, which no shard cuts. So the norm has the same
/// bytes however the gradient is shared out.
///
/// Offsets are counted from the range's start, and are where a block begins. The threads of a
/// ThreadPool may measure or clip runs at the same time; all else is for one thread.
class Clipping {
 public:
  /// The runs of the flat vector will be in the memory of `math`.
  Clipping(const Job& job, const ParameterLayout& layout, FloatRange range,
           std::size_t block_floats, std::shared_ptr<VectorMath> math = host_math());

  /// Whether `prepare` needs the norm of the whole gradient.
  bool needs_norm() const { return max_norm_.has_value(); }
  void measure(std::size_t offset, std::span<const float> run, SquareSum& squares) const;
  static void measure(const TableSums& rows, SquareSum& squares);

  /// Sets `clip` up for a summed gradient of the finite `norm`, whose mean is that over `divisor`.
  void prepare(double norm, double divisor);
  /// The result is `run` itself, or lasts until `thread` calls again.
  std::span<const float> clip(std::size_t offset, std::span<const float> run, std::size_t thread) {
    return changes_values_ ? clipped_copy(offset, run, thread) : run;
  }
  /// The result is `rows` themselves, or lasts until the next call.
  const TableSums& clip(const TableSums& rows);

 private:
  std::span<const float> clipped_copy(std::size_t offset, std::span<const float> run,
                                      std::size_t thread);
  /// Calls `visit(part)` for each trained part of `run`, counted from the run's start.
  template <class Visit>
  void for_each_trained(FloatRange run, const Visit& visit) const;

  std::optional<double> max_norm_;
  std::optional<double> max_value_;
  /// Added to the mean's norm before the limit is divided by it.
  double epsilon_;
  std::size_t range_start_;
  std::size_t block_floats_;
  std::shared_ptr<VectorMath> math_;
  /// What lies between the statistics of the whole flat vector, in order.
  std::vector<FloatRange> trained_;

  bool changes_values_ = false;
  float factor_ = 1;
  float limit_ = 0;
  std::array<std::shared_ptr<Buffer>, ThreadPool::kMostThreads> scratch_;
  TableSums rows_;
};

}  // namespace holdfast
