#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "compute/device.h"
#include "core/job/job.h"
#include "model/trainable.h"

namespace holdfast {

/// The job's model on a device with memory of its own. Weights are uploaded while the layers before
/// them compute, and gradients are downloaded during the backward pass, in pieces of `piece_floats`
/// or more. Throws as `make_trainable` does.
std::unique_ptr<Trainable> make_offloaded_model(const Job& job, std::span<const float> frozen,
                                                std::unique_ptr<Device> device,
                                                std::size_t piece_floats = std::size_t{1} << 18U);

}  // namespace holdfast
