#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/sim/toy.h"

namespace holdfast::sim {

// What a toy's job must give, worked out without any replica.

/// Every version of a sync job's weights, from one plain loop.
std::vector<ToyVersion> calm_versions(const Toy& toy);

/// One of those, as a checkpoint would give it. Both arguments must outlive it.
class CalmWeights final : public WeightReader {
 public:
  CalmWeights(const Toy& toy, const ToyVersion& version) : toy_(toy), version_(version) {}

  std::span<const float> dense() const override { return version_.dense; }
  std::size_t batches_at_once() const override { return 1; }
  void look_up(std::span<std::vector<Lookup>> batches) override;

 private:
  const Toy& toy_;
  const ToyVersion& version_;
};

/// What is wrong with an async job's weights or rows after `progress`; empty if nothing.
std::string miscount(const Toy& toy, WeightReader& weights, const Progress& progress);

}  // namespace holdfast::sim
