#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "compute/device.h"
#include "compute/factor_type.h"

namespace holdfast {

/// A Device on this processor. Matmuls use `threads` threads, and their rounding depends on that
/// number. For bf16 it needs some Bf16Support.
std::unique_ptr<Device> make_cpu_device(std::uint32_t threads,
                                        FactorType factors = FactorType::fp32);

/// The instruction sets of matmuls and of loops: "avx512_core/AVX3". Hosts that differ in them
/// round differently.
std::string cpu_kind();

}  // namespace holdfast
