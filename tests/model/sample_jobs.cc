#include "tests/model/sample_jobs.h"

#include <fmt/core.h>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast {

Job sample_job(std::string_view layers, std::string_view loss) {
  constexpr std::string_view kData = R"(
    [data]
    train = { flag = "f", grid = "g", label = "l", scalar = "s", x = "x", y = "y" }
    [features]
    flag = { type = "class", count = 2 }
    grid = { type = "number", shape = [2, 3] }
    label = { type = "class", count = 3 }
    scalar = { type = "number" }
    x = { type = "number", shape = [5], divide_by = 255 }
    y = { type = "number", shape = [3] }
  )";
  const ScratchFolder folder;
  write_file(folder / "job.toml",
             fmt::format("{}[model]\nlayers = [{}]\nloss = [{{ {} }}]\n", kData, layers, loss));
  return load_job(folder / "job.toml");
}

Batch random_batch(const Job& job, std::size_t size, std::uint64_t seed) {
  RandomStream stream{RandomKey(seed)};
  Batch batch{.size = size};
  for (const FeatureSpec& feature : job.features) {
    Column& column = batch.columns.emplace_back();
    if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
      column.classes.resize(size);
      for (auto& each : column.classes) each = static_cast<int>(stream.below(classes->count));
    } else {
      column.numbers.resize(size * element_count(std::get<NumberFeature>(feature.kind).shape));
      for (float& each : column.numbers) each = static_cast<float>(stream.uniform());
    }
  }
  return batch;
}

std::vector<float> random_weights(const ParameterLayout& layout, std::uint64_t seed) {
  std::vector<float> weights(layout.size);
  for (const Parameter& tensor : layout.tensors) {
    std::ranges::copy(random_floats(element_count(tensor.shape), seed + tensor.offset),
                      &weights[tensor.offset]);
  }
  return weights;
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace holdfast
