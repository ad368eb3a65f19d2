#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace holdfast {

/// How oneDNN multiplies bf16 here. With AVX-512 alone it emulates the instructions, which is
/// slower than fp32.
enum class Bf16Support : std::uint8_t { none, emulated, native };

Bf16Support bf16_support();

/// Memory for one rounded factor at a time.
class Bf16Factor {
 public:
  /// `values` in bf16, with zeros after them up to `count`. It lasts until the next call.
  void* round(std::span<const float> values, std::size_t count);
  void* round(std::span<const float> values) { return round(values, values.size()); }

 private:
  std::vector<float> packed_;
};

}  // namespace holdfast
