#include "compute/cuda/gpu_bags.h"

#include <numeric>

#include "core/base/error.h"

namespace holdfast {

std::size_t GpuBags::list_members(ConstMatrix table, const Bags& bags, std::size_t first,
                                  ConstMatrix vectors) {
  const std::size_t each = bags.lengths.size() / bags.fields_per_bag / vectors.rows();
  expect(each * bags.fields_per_bag * vectors.rows() == bags.lengths.size() &&
             first + (each * table.columns()) <= vectors.columns(),
         "each example has room for as many bags");
  const std::size_t rows = table.rows();
  starts_.assign(1, 0);
  terms_.clear();
  for (std::size_t field = 0; field < bags.lengths.size(); field += bags.fields_per_bag) {
    const auto lengths = bags.lengths.subspan(field, bags.fields_per_bag);
    const std::size_t end = std::accumulate(lengths.begin(), lengths.end(), terms_.size());
    expect(end <= bags.places.size() && (bags.weights.empty() || end <= bags.weights.size()),
           "each member of a bag has a place, and a weight if any has");
    float total = 0;
    for (std::size_t member = terms_.size(); member < end; ++member) {
      expect(bags.places[member] < rows, "a bag's rows are in the table");
      terms_.push_back({.offset = static_cast<GpuIndex>(bags.places[member] * table.columns()),
                        .factor = bags.weights.empty() ? 1 : bags.weights[member]});
      total += bags.share_of_divisor(terms_.back().factor);
    }
    if (bags.is_mean) {
      const float scale = total != 0 ? 1 / total : 0;
      for (VectorTerm& term : std::span(terms_).subspan(starts_.back())) term.factor *= scale;
    }
    starts_.push_back(gpu_index(end));
  }
  return each;
}

void GpuBags::gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y) {
  const std::size_t each = list_members(table, bags, first, y);
  GpuContext::Scratch scratch(context_);
  context_.launch(y.rows() * each * table.columns(),
                  VectorSumsKernel{.from = context_.at(table),
                                   .terms = scratch.upload<VectorTerm>(terms_),
                                   .starts = scratch.upload<GpuIndex>(starts_),
                                   .width = gpu_index(table.columns()),
                                   .sums_in_row = gpu_index(each),
                                   .stride = gpu_index(y.columns()),
                                   .adds = false,
                                   .to = context_.at(y) + first});
}

void GpuBags::scatter(ConstMatrix gradient, const Bags& bags, std::size_t first,
                      Matrix table_gradient) {
  const std::size_t each = list_members(table_gradient, bags, first, gradient);
  const GpuIndex width = gpu_index(table_gradient.columns());

  // A counting sort by row. Each row's start moves on as it is filled, and ends as the next one's.
  row_starts_.assign(table_gradient.rows() + 2, 0);
  for (const std::uint32_t row : bags.places.first(terms_.size())) ++row_starts_[row + 2];
  std::partial_sum(row_starts_.begin(), row_starts_.end(), row_starts_.begin());
  row_terms_.resize(terms_.size());
  for (std::size_t bag = 0; bag + 1 < starts_.size(); ++bag) {
    const std::size_t vector = (bag / each * gradient.columns()) + first + (bag % each * width);
    for (std::size_t member = starts_[bag]; member < starts_[bag + 1]; ++member) {
      row_terms_[row_starts_[bags.places[member] + 1]++] = {.offset = static_cast<GpuIndex>(vector),
                                                            .factor = terms_[member].factor};
    }
  }

  GpuContext::Scratch scratch(context_);
  context_.launch(table_gradient.values().size(),
                  VectorSumsKernel{.from = context_.at(gradient),
                                   .terms = scratch.upload<VectorTerm>(row_terms_),
                                   .starts = scratch.upload<GpuIndex>(row_starts_),
                                   .width = width,
                                   .sums_in_row = 1,
                                   .stride = width,
                                   .adds = true,
                                   .to = context_.at(table_gradient)});
}

}  // namespace holdfast
