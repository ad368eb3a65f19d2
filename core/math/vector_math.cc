#include "core/math/vector_math.h"

#include <algorithm>
#include <array>

#include "core/base/copy.h"
#include "core/math/bf16.h"
#include "core/math/vector.h"

namespace holdfast {
namespace {

class HostMath final : public VectorMath {
 public:
  bool is_host() const override { return true; }
  std::shared_ptr<Buffer> allocate(std::size_t count, Memory memory) override {
    return std::make_shared<Buffer>(count, memory);
  }

  void copy(std::span<const float> from, std::span<float> to) override { copy_floats(from, to); }
  void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    holdfast::add(a, b, sum);
  }
  void add_bf16(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    holdfast::add_bf16(a, b, sum);
  }
  void pack_bf16(std::span<const float> values, std::span<float> packed) override {
    holdfast::pack_bf16(values, packed);
  }
  void unpack_bf16(std::span<const float> packed, std::span<float> values) override {
    holdfast::unpack_bf16(packed, values);
  }
  void scale_and_clamp(std::span<const float> values, float factor, float limit,
                       std::span<float> result) override {
    holdfast::scale_and_clamp(values, factor, limit, result);
  }
  void add_squares(std::span<const std::span<const float>> runs, std::size_t width,
                   SquareSum& total) override {
    std::array<double, 32> room{};
    for (std::span<const float> rest : runs) {
      while (!rest.empty()) {
        const std::size_t count = std::min(rest.size(), room.size() * width);
        const std::span<double> sums = std::span(room).first((count + width - 1) / width);
        sums_of_squares(rest.first(count), width, sums);
        for (const double sum : sums) total.add(sum);
        rest = rest.subspan(count);
      }
    }
  }
  void update(std::span<const TensorUpdate> tensors) override {
    for (const auto& [rule, runs] : tensors) update_weights(rule, runs);
  }

  Fence fence() override { return Fence::none; }
  void follow(Fence /*fence*/) override {}
  void wait(Fence /*fence*/) override {}

  void download(std::span<const float> from, std::span<float> to) override { copy(from, to); }
  void upload(std::span<const float> from, std::span<float> to) override { copy(from, to); }
};

}  // namespace

Payload VectorMath::on_host(const Payload& values, Fence fence, Memory memory) {
  if (is_host() || values.empty()) return values;
  const auto copy = std::make_shared<Buffer>(values.count, memory);
  wait(fence);
  download(values.values(), copy->values());
  return Payload::whole(copy);
}

std::shared_ptr<VectorMath> host_math() {
  static HostMath math;
  return {std::shared_ptr<void>(), &math};
}

}  // namespace holdfast
