// peer_driver FOLDER: trains in one process, for comparison with another framework.
//
// It reads job.json, initial.safetensors, and each feature's file as raw floats or 32-bit classes
// for `max_steps` batches. It writes final.safetensors, and prints as JSON each step's mean loss
// and the evaluation of the final weights on all the batches.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <functional>
#include <vector>

#include "checkpoint/safetensors.h"
#include "core/base/error.h"
#include "core/job/job_file.h"
#include "core/params/clipping.h"
#include "core/params/optimizer.h"
#include "model/metrics/evaluation.h"
#include "model/model.h"
#include "tests/support/files.h"
#include "tests/support/text_as_file.h"
#include "tests/support/weights.h"

namespace holdfast {
namespace {

template <class Number>
std::vector<Number> read_numbers(const std::string& path, std::size_t first, std::size_t count) {
  const std::string bytes = read_file(path);
  if ((first + count) * sizeof(Number) > bytes.size()) throw InputError(path + " is too short");
  std::vector<Number> numbers(count);
  std::memcpy(numbers.data(), &bytes[first * sizeof(Number)], count * sizeof(Number));
  return numbers;
}

Batch read_batch(const Job& job, std::size_t first, std::size_t size) {
  Batch batch{.size = size};
  for (const FeatureSpec& feature : job.features) {
    const std::string& path = job.data.train.by_feature.at(feature.name);
    Column& column = batch.columns.emplace_back();
    if (const auto* number = std::get_if<NumberFeature>(&feature.kind)) {
      const std::size_t width = element_count(number->shape);
      column.numbers = read_numbers<float>(path, first * width, size * width);
    } else {
      column.classes = read_numbers<std::int32_t>(path, first, size);
    }
  }
  return batch;
}

/// Returns each step's mean loss.
std::vector<double> train(const Job& job, const ParameterLayout& layout,
                          std::vector<float>& weights) {
  const auto model = make_trainable(job, {weights.begin() + layout.size, weights.end()});
  const std::span<float> trained = std::span(weights).first(layout.size);
  Optimizer optimizer(job, layout);
  Clipping clipping(job, layout, {.count = layout.size}, kBlockFloats);
  std::vector<std::vector<float>> state(optimizer.slot_count());
  for (std::size_t slot = 0; slot < state.size(); ++slot) {
    state[slot].resize(layout.size);
    optimizer.start(slot, 0, state[slot]);
  }
  const std::vector<std::span<float>> slots(state.begin(), state.end());
  const std::size_t slice_size = job.train.batch_size / job.train.slices;

  std::vector<double> losses;
  std::size_t read = 0;
  for (Step step = 0; step < job.train.max_steps.value(); ++step) {
    std::vector<float> sum(layout.size);
    SliceLoss total;
    for (std::size_t slice = 0; slice < job.train.slices; ++slice, read += slice_size) {
      std::vector<float> gradient(layout.size);
      const SliceLoss part =
          model->compute(read_batch(job, read, slice_size), RandomKey(read), trained, {}, gradient);
      std::ranges::transform(sum, gradient, sum.begin(), std::plus());
      total.loss += part.loss;
      total.weight += part.weight;
    }
    SquareSum squares;
    clipping.measure(0, sum, squares);
    clipping.prepare(squares.root(), total.weight);
    std::vector<float> next(layout.size);
    optimizer.prepare({.step = step}, {.step = step + 1}, total.weight);
    optimizer.apply({.gradient = clipping.clip(0, sum, 0),
                     .weights = trained,
                     .next_weights = next,
                     .slots = slots});
    std::ranges::copy(next, trained.begin());
    losses.push_back(total.loss / total.weight);
  }
  return losses;
}

std::string safetensors(const ParameterLayout& layout, const std::vector<float>& weights) {
  std::string file = safetensors_header(layout);
  for (const Parameter& tensor : layout.all_tensors()) {
    file.append(reinterpret_cast<const char*>(&weights[tensor.offset]),
                element_count(tensor.shape) * sizeof(float));
  }
  return file;
}

void run(const std::filesystem::path& folder) {
  const Job job = job_from_json(read_file(folder / "job.json"), "job.json");
  const ParameterLayout layout = describe_model(job).layout;
  const std::string initial = read_file(folder / "initial.safetensors");
  std::vector<float> weights = weights_in(initial, layout, "initial.safetensors");

  const std::vector<double> losses = train(job, layout, weights);
  write_file(folder / "final.safetensors", safetensors(layout, weights));

  Evaluation evaluation(job);
  evaluation.add(read_batch(job, 0, losses.size() * job.train.batch_size), weights, {});
  std::vector<std::string> members;
  for (const auto& [name, value] : values_of(evaluation.scores())) {
    members.push_back(fmt::format(R"("{}": {})", name, value));
  }
  fmt::print(R"({{"losses": [{}], "evaluation": {{{}}}}})", fmt::join(losses, ", "),
             fmt::join(members, ", "));
}

}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw holdfast::InputError("usage: peer_driver FOLDER");
    holdfast::run(argv[1]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
