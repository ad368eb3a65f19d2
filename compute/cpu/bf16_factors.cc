#include "compute/cpu/bf16_factors.h"

#include <algorithm>
#include <array>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/math/bf16.h"

namespace holdfast {

Bf16Support bf16_support() {
  // Each set's value has the bits of those that it extends.
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  if (has(dnnl::cpu_isa::avx512_core_bf16)) return Bf16Support::native;
  return has(dnnl::cpu_isa::avx512_core) ? Bf16Support::emulated : Bf16Support::none;
}

void* Bf16Factor::round(std::span<const float> values, std::size_t count) {
  const std::size_t pairs = values.size() / 2;
  const std::size_t floats = (count + 1) / 2;
  packed_.resize(std::max(packed_.size(), floats));
  const std::span<float> packed = std::span(packed_).first(floats);
  pack_bf16(values.first(2 * pairs), packed.first(pairs));
  std::ranges::fill(packed.subspan(pairs), 0.0F);
  if (values.size() % 2 == 1) pack_bf16(std::array{values.back(), 0.0F}, packed.subspan(pairs, 1));
  return packed.data();
}

}  // namespace holdfast
