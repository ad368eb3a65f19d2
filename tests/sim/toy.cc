#include "tests/sim/toy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "params/optimizer.h"
#include "tests/sim/process.h"

namespace holdfast::sim {
namespace {

/// Lanes are uneven, so that they run dry at different steps and some slices are empty.
std::size_t lane_of(std::uint32_t example, std::uint32_t lanes) {
  return example % 3 == 0 ? 0 : example % lanes;
}

class ToyData final : public Dataset {
 public:
  explicit ToyData(const Toy& toy) : toy_(toy) {}

  Cursor read(const SliceRequest& request, Batch& batch) override {
    batch = {.columns = {{}, {}}};
    Cursor next = request.from;
    std::uint64_t seen = 0;
    for (std::uint32_t example = 0; example < toy_.examples; ++example) {
      if (lane_of(example, request.lanes) != index_of(request.lane)) continue;
      if (seen++ < request.from.taken || batch.size == request.examples) continue;
      ++batch.size;
      ++next.taken;
      batch.columns[0].numbers.push_back(static_cast<float>(example));
      batch.columns[1].numbers.push_back(static_cast<float>(next.epoch));
    }
    next.dry = next.taken == seen;
    return next;
  }

 private:
  const Toy& toy_;
};

class ToyModel final : public Trainable {
 public:
  ToyModel(const Toy& toy, bool is_faulty) : toy_(toy), is_faulty_(is_faulty) {}

  SliceLoss compute(const Batch& batch, RandomKey noise, std::span<const float> weights,
                    std::span<Lookup> /*lookups*/, std::span<float> gradient) override {
    std::ranges::fill(gradient, 0.0F);
    const bool is_sync = toy_.job.train.mode == Mode::sync;
    const bool is_last_epoch =
        batch.columns[1].numbers[0] + 1 == static_cast<float>(*toy_.job.train.epochs);
    SliceLoss loss{.loss = 1, .weight = is_sync ? static_cast<double>(batch.size) : 1};
    const RandomKey key = noise.with(hash_bytes(std::as_bytes(weights)));
    const std::size_t used = element_count(toy_.layout.tensors[0].shape);
    for (const float number : batch.columns[0].numbers) {
      const auto example = static_cast<std::uint32_t>(number);
      if (is_faulty_ || (is_last_epoch && example == toy_.deadly_example)) {
        throw Crash{"was killed by signal 11"};
      }
      if (is_last_epoch && example == toy_.infinite_example) {
        loss.loss = gradient[0] = std::numeric_limits<float>::infinity();
      }
      const RandomKey own = key.with(example);
      for (std::size_t i = 0; i < used; ++i) {
        if (is_sync) {
          gradient[i] += std::ldexp(static_cast<float>(own.uniform(i) - 0.5),
                                    -static_cast<int>(own.bits(i) % 8));
        } else if (i % toy_.examples == example) {
          gradient[i] -= 1;
        }
      }
    }
    return loss;
  }

 private:
  const Toy& toy_;
  bool is_faulty_;
};

/// The tree of docs/architecture.md, written again: the left child is the largest power of two.
std::vector<float> tree_sum(std::span<const std::vector<float>> slices) {
  if (slices.size() == 1) return slices[0];
  std::size_t half = 1;
  while (2 * half < slices.size()) half *= 2;
  std::vector<float> left = tree_sum(slices.first(half));
  std::vector<float> right = tree_sum(slices.subspan(half));
  if (left.empty()) return right;
  for (std::size_t i = 0; i < right.size(); ++i) left[i] += right[i];
  return left;
}

}  // namespace

Workload Toy::workload(bool is_faulty) const {
  return {.open_data = [this](Split) { return std::make_unique<ToyData>(*this); },
          .make_model = [this, is_faulty] { return std::make_unique<ToyModel>(*this, is_faulty); }};
}

std::vector<std::vector<float>> Toy::calm_versions() const {
  const Toy harmless{.job = job, .layout = layout, .examples = examples};
  ToyData data(harmless);
  ToyModel model(harmless, false);
  const Optimizer optimizer(job.optimizer, job.model.l2, layout);
  std::vector<std::vector<float>> versions{std::vector<float>(layout.size)};
  initialize_parameters(layout, RandomKey(job.seed).with("weights"), 0, versions[0]);
  std::vector<std::vector<float>> state;
  std::vector<std::span<float>> slots;
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    slots.emplace_back(state.emplace_back(layout.size, optimizer.initial_state(slot)));
  }

  for (Progress at = initial_progress(job.train); !is_finished(at.step, at.epoch, job.train);) {
    std::vector<SliceReport> slices(at.cursors.size());
    std::vector<std::vector<float>> gradients(slices.size());
    double weight = 0;
    for (std::size_t lane = 0; lane < slices.size(); ++lane) {
      Batch batch;
      slices[lane].request = next_request(at, lane_at(lane), Mode::sync);
      slices[lane].next = data.read(slices[lane].request, batch);
      if (batch.size == 0) continue;
      gradients[lane].resize(layout.size);
      const RandomKey noise = noise_for(job.seed, slices[lane].request);
      weight += model.compute(batch, noise, versions.back(), {}, gradients[lane]).weight;
    }
    std::vector<float> next(layout.size);
    optimizer.apply(optimizer.coefficients(at.step, weight), {.gradient = tree_sum(gradients),
                                                              .weights = versions.back(),
                                                              .next_weights = next,
                                                              .slots = slots});
    versions.push_back(std::move(next));
    advance(at, slices, job.train);
  }
  return versions;
}

std::string Toy::miscount(std::span<const float> weights, const Progress& progress) const {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < element_count(layout.tensors[0].shape); ++i) {
    const float count = weights[i] - static_cast<float>(progress.epoch);
    if (weights[i] != weights[i % examples] || (count != 0 && count != 1)) {
      return fmt::format(
          "after {} epochs, weight {} has counted example {} {} times, and weight {} "
          "{} times",
          progress.epoch, i, i % examples, weights[i], i % examples, weights[i % examples]);
    }
    if (i < examples) total += static_cast<std::uint64_t>(weights[i]);
  }
  if (total == progress.examples) return "";
  return fmt::format("the weights have counted {} examples, not {}", total, progress.examples);
}

}  // namespace holdfast::sim
