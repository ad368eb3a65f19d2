#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "compute/cuda/gpu_memory.h"

namespace holdfast {

/// Tells one conversion of a tensor from its others.
struct TensorForm {
  enum class Kind : std::uint8_t { plain, padded_images, filters_first, tiles, turned_tiles };

  Kind kind = Kind::plain;
  /// All that decides its bytes, besides the tensor's values and the device's type of factors.
  std::array<std::size_t, 8> numbers{};

  bool operator==(const TensorForm&) const = default;
};

/// Keeps tensors in the forms that cuBLAS and cuDNN take, until they change. So weights are
/// converted once a step, and the backward pass finds the forward pass's conversions. All use of
/// their memory must be on the compute queue. The accelerator must outlive it.
class Conversions {
 public:
  struct Room {
    /// Null if the conversion cannot be kept.
    void* memory = nullptr;
    /// If false, the caller must fill it now.
    bool is_filled = false;
  };

  explicit Conversions(Accelerator& gpu) : gpu_(gpu) {}

  /// Only tensors within watched values are kept. Every change to watched values must be reported
  /// to `note_change`.
  void watch(std::span<const float> values);
  void unwatch(std::span<const float> values);
  void note_change(std::span<const float> values);

  /// The memory for `values` in this form, which lasts until they change.
  Room find(std::span<const float> values, const TensorForm& form, std::size_t bytes);

 private:
  /// Memory by its size.
  using Blocks = std::multimap<std::size_t, std::unique_ptr<GpuMemory>>;
  struct Conversion {
    TensorForm form;
    Blocks::node_type block;
  };
  struct Tensor {
    const float* first = nullptr;
    std::vector<Conversion> conversions;
  };

  Blocks::node_type take_block(std::size_t bytes);

  Accelerator& gpu_;
  // Both maps are keyed by where the values end.
  std::map<const float*, const float*> watched_;
  /// No two tensors overlap.
  std::map<const float*, Tensor> tensors_;
  Blocks spare_;
};

}  // namespace holdfast
