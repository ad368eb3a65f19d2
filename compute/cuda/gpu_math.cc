#include "compute/cuda/gpu_math.h"

#include <array>
#include <mutex>
#include <optional>
#include <vector>

#include "compute/cuda/gpu_update.h"
#include "compute/cuda/kernel.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

struct SharedGpuMemory {
  SharedGpuMemory(std::shared_ptr<Accelerator> owner, std::size_t bytes)
      : gpu(std::move(owner)), memory(*gpu, GpuPlace::device, bytes) {}

  std::shared_ptr<Accelerator> gpu;
  GpuMemory memory;
};

class GpuMath final : public VectorMath {
 public:
  GpuMath(std::shared_ptr<Accelerator> gpu, GpuQueue queue, std::size_t chunk_bytes)
      : gpu_(std::move(gpu)),
        queue_(queue),
        transferred_(gpu_->make_event()),
        uploads_(*gpu_, GpuQueue::transfer, chunk_bytes),
        downloads_(*gpu_, GpuQueue::transfer, GpuQueue::transfer, chunk_bytes) {
    for (GpuEvent& event : fences_) event = gpu_->make_event();
  }

  bool is_host() const override { return false; }

  std::shared_ptr<Buffer> allocate(std::size_t count, Memory /*memory*/) override {
    if (count == 0) return std::make_shared<Buffer>(0, Memory::heap);
    auto owner = std::make_shared<SharedGpuMemory>(gpu_, count * sizeof(float));
    const std::span values(reinterpret_cast<float*>(owner->memory.data()), count);
    gpu_->zero(GpuQueue::transfer, values.data(), values.size_bytes());
    finish_transfers();
    return std::make_shared<Buffer>(values, std::move(owner));
  }

  void copy(std::span<const float> from, std::span<float> to) override {
    expect(from.size() == to.size(), "a copy is as long as its original");
    if (!to.empty()) gpu_->copy(queue_, at(from), at(to), to.size_bytes());
  }

  void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    expect(a.size() == sum.size() && b.size() == sum.size(), "terms are as long as their sum");
    launch(sum.size(), AddKernel{at(a), at(b), at(sum)});
  }

  void add_bf16(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    expect(a.size() == sum.size() && b.size() == sum.size(), "terms are as long as their sum");
    launch(sum.size(), AddRoundedKernel{at(a), at(b), at(sum)});
  }

  void pack_bf16(std::span<const float> values, std::span<float> packed) override {
    expect(values.size() == 2 * packed.size(), "a packed float holds two values");
    launch(values.size(), ConvertKernel{{const_cast<float*>(at(values)), FactorType::fp32},
                                        {at(packed), FactorType::bf16}});
  }

  void unpack_bf16(std::span<const float> packed, std::span<float> values) override {
    expect(values.size() == 2 * packed.size(), "a packed float holds two values");
    launch(values.size(), ConvertKernel{{const_cast<float*>(at(packed)), FactorType::bf16},
                                        {at(values), FactorType::fp32}});
  }

  void scale_and_clamp(std::span<const float> values, float factor, float limit,
                       std::span<float> result) override {
    expect(values.size() == result.size(), "values are as long as their result");
    launch(result.size(), ScaleAndClampKernel{at(values), factor, limit, at(result)});
  }

  void add_squares(std::span<const std::span<const float>> runs, std::size_t width,
                   SquareSum& total) override {
    const auto parts_of = [&](std::span<const float> run) {
      return (run.size() + width - 1) / width;
    };
    std::size_t parts = 0;
    for (const std::span<const float> run : runs) parts += parts_of(run);
    if (parts == 0) return;
    if (parts > host_sums_.size()) {
      device_sums_.emplace(*gpu_, GpuPlace::device, parts * sizeof(double));
      host_sums_.resize(parts);
    }
    auto* next = reinterpret_cast<double*>(device_sums_->data());
    for (const std::span<const float> run : runs) {
      launch(parts_of(run),
             SumsOfSquaresKernel{at(run), gpu_index(run.size()), gpu_index(width), next});
      next += parts_of(run);
    }
    wait(fence());
    const std::span<double> sums = std::span(host_sums_).first(parts);
    download_bytes(device_sums_->data(), std::as_writable_bytes(sums));
    for (const double sum : sums) total.add(sum);
  }

  void update(std::span<const TensorUpdate> tensors) override {
    update_on_gpu(*gpu_, queue_, tensors);
  }

  // A fence names its event, which is the GPU's own, so any other VectorMath can use it.
  Fence fence() override {
    const GpuEvent event = fences_[fences_made_++ % fences_.size()];
    gpu_->record(event, queue_);
    return static_cast<Fence>(static_cast<std::uint32_t>(event) + 1);
  }

  void follow(Fence fence) override {
    if (fence != Fence::none) gpu_->make_queue_wait(queue_, event_of(fence));
  }

  void wait(Fence fence) override {
    if (fence != Fence::none) gpu_->wait(event_of(fence));
  }

  void download(std::span<const float> from, std::span<float> to) override {
    expect(from.size() == to.size(), "a copy is as long as its original");
    download_bytes(at(from), std::as_writable_bytes(to));
  }

  void upload(std::span<const float> from, std::span<float> to) override {
    expect(from.size() == to.size(), "a copy is as long as its original");
    const std::scoped_lock lock(uploading_);
    uploads_.send(std::as_bytes(from), at(to));
    finish_transfers();
  }

 private:
  /// More fences than several steps use.
  static constexpr std::size_t kFences = 1024;

  static GpuEvent event_of(Fence fence) {
    return static_cast<GpuEvent>(static_cast<std::uint32_t>(fence) - 1);
  }

  template <class Float>
  Float* at(std::span<Float> values) const {
    return address_on(*gpu_, values);
  }

  template <class Function>
  void launch(std::size_t count, const Function& function) {
    if (count > 0) gpu_->launch(queue_, {.function = function, .count = gpu_index(count)});
  }

  void download_bytes(const void* from, std::span<std::byte> to) {
    const std::scoped_lock lock(downloading_);
    downloads_.wait_for(downloads_.order(from, to));
  }

  // If another thread records the event in between, it only comes to stand for more.
  void finish_transfers() {
    gpu_->record(transferred_, GpuQueue::transfer);
    gpu_->wait(transferred_);
  }

  std::shared_ptr<Accelerator> gpu_;
  GpuQueue queue_;
  std::array<GpuEvent, kFences> fences_{};
  std::size_t fences_made_ = 0;
  GpuEvent transferred_;
  std::mutex uploading_;
  Uploader uploads_;
  std::mutex downloading_;
  Downloader downloads_;
  /// Working memory of `add_squares`, of one length.
  std::optional<GpuMemory> device_sums_;
  std::vector<double> host_sums_;
};

}  // namespace

std::shared_ptr<VectorMath> make_gpu_math(std::shared_ptr<Accelerator> gpu, GpuQueue queue,
                                          std::size_t chunk_bytes) {
  return std::make_shared<GpuMath>(std::move(gpu), queue, chunk_bytes);
}

}  // namespace holdfast
