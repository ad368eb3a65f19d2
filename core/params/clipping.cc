#include "core/params/clipping.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <limits>
#include <utility>

#include "core/math/vector.h"

namespace holdfast {
namespace {

/// As in `torch.nn.utils.clip_grad_norm_`. Keras's `global_clipnorm` has none.
constexpr double kTorchNormEpsilon = 1e-6;

std::vector<FloatRange> trained_ranges(const ParameterLayout& layout) {
  std::vector<FloatRange> ranges;
  std::size_t begin = 0;
  const auto end_at = [&](std::size_t end) {
    if (end > begin) ranges.push_back({.offset = begin, .count = end - begin});
  };
  for (std::size_t index = 0; index < layout.tensors.size(); ++index) {
    if (!layout.tensors[index].is_statistic) continue;
    end_at(layout.tensors[index].offset);
    begin = index + 1 < layout.tensors.size() ? layout.tensors[index + 1].offset : layout.size;
  }
  end_at(layout.size);
  return ranges;
}

}  // namespace

Clipping::Clipping(const Job& job, const ParameterLayout& layout, FloatRange range,
                   std::size_t block_floats, std::shared_ptr<VectorMath> math)
    : max_norm_(job.optimizer.clip_norm),
      max_value_(job.optimizer.clip_value),
      epsilon_(layout.torch_groups.empty() ? 0 : kTorchNormEpsilon),
      range_start_(range.offset),
      block_floats_(block_floats),
      math_(std::move(math)),
      trained_(trained_ranges(layout)) {}

template <class Visit>
void Clipping::for_each_trained(FloatRange run, const Visit& visit) const {
  run.offset += range_start_;
  for (auto range = std::ranges::upper_bound(trained_, run.offset, {}, &FloatRange::end);
       range != trained_.end() && range->offset < run.end(); ++range) {
    const std::size_t begin = std::max(range->offset, run.offset);
    visit(FloatRange{.offset = begin - run.offset,
                     .count = std::min(range->end(), run.end()) - begin});
  }
}

void Clipping::measure(std::size_t offset, std::span<const float> run, SquareSum& squares) const {
  boost::container::small_vector<std::span<const float>, 8> parts;
  for_each_trained({.offset = offset, .count = run.size()}, [&](FloatRange part) {
    // What follows a statistic may begin within a block, and is cut where that ends.
    const std::size_t head = std::min(part.count, block_floats_ - (part.offset % block_floats_));
    parts.push_back(run.subspan(part.offset, head));
    if (head < part.count) parts.push_back(run.subspan(part.offset + head, part.count - head));
  });
  math_->add_squares({parts.data(), parts.size()}, block_floats_, squares);
}

void Clipping::measure(const TableSums& rows, SquareSum& squares) {
  for (const RowSums& table : rows) {
    if (table.ids.empty()) continue;
    const std::span<const float> values = table.values;
    host_math()->add_squares({&values, 1}, values.size() / table.ids.size(), squares);
  }
}

void Clipping::prepare(double norm, double divisor) {
  factor_ = 1;
  limit_ = std::numeric_limits<float>::infinity();
  if (max_norm_ && norm > 0) {
    factor_ = static_cast<float>(std::min(1.0, *max_norm_ / ((norm / divisor) + epsilon_)));
  }
  if (max_value_) limit_ = static_cast<float>(*max_value_ * divisor);
  changes_values_ = factor_ < 1 || max_value_;
}

std::span<const float> Clipping::clipped_copy(std::size_t offset, std::span<const float> run,
                                              std::size_t thread) {
  std::shared_ptr<Buffer>& scratch = scratch_[thread];
  if (!scratch || scratch->values().size() < run.size()) {
    scratch = math_->allocate(std::max(run.size(), block_floats_), Memory::heap);
  }
  const std::span<float> copy = scratch->values().first(run.size());
  std::size_t done = 0;
  const auto keep_until = [&](std::size_t end) {
    if (end > done) math_->copy(run.subspan(done, end - done), copy.subspan(done, end - done));
  };
  for_each_trained({.offset = offset, .count = run.size()}, [&](FloatRange part) {
    keep_until(part.offset);
    math_->scale_and_clamp(run.subspan(part.offset, part.count), factor_, limit_,
                           copy.subspan(part.offset, part.count));
    done = part.end();
  });
  keep_until(run.size());
  return copy;
}

const TableSums& Clipping::clip(const TableSums& rows) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it saves a copy.
  if (!changes_values_ || rows.empty()) return rows;
  rows_ = rows;
  for (RowSums& table : rows_) scale_and_clamp(table.values, factor_, limit_, table.values);
  return rows_;
}

}  // namespace holdfast
