#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "model/parameters.h"
#include "protocol/control_messages.h"
#include "storage/store.h"

namespace holdfast {

/// Reads the flat weights of a model directory's export. Throws InputError, naming the file.
std::vector<float> read_export(const Store& store, const ParameterLayout& layout);

/// The loss and the job's metrics over all of `data`. `examples` counts up as it goes, for another
/// thread to show. It blocks, and throws as Dataset::read does.
std::vector<MetricValue> evaluate(const Job& job, Dataset& data, std::span<const float> weights,
                                  std::atomic<std::uint64_t>& examples);

}  // namespace holdfast
