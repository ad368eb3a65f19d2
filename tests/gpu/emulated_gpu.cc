#include "tests/gpu/emulated_gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "compute/cuda/kernel.h"
#include "core/base/error.h"
#include "core/math/denormals.h"
#include "tests/gpu/emulated_libraries.h"

namespace holdfast {
namespace {

std::size_t round_up(std::size_t count, std::size_t step) {
  return (count + step - 1) / step * step;
}

/// Memory that ends where its guard page begins.
class GuardedPages {
 public:
  GuardedPages(GpuPlace place, std::size_t bytes)
      : place_(place), bytes_(bytes), usable_(round_up(bytes, page())) {
    void* pages = ::mmap(nullptr, usable_ + page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw Error(with_errno("the emulated GPU has no memory"));
    pages_ = static_cast<std::byte*>(pages);
    ::mprotect(pages_, usable_, PROT_READ | PROT_WRITE);
    std::memset(pages_, 0xFF, usable_);
    set_open(false);
  }
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;
  ~GuardedPages() { ::munmap(pages_, usable_ + page()); }

  std::byte* data() const { return pages_ + usable_ - round_up(bytes_, DnnTensors::kAlignment); }
  bool holds(GpuPlace place, const std::byte* first, std::size_t bytes) const {
    return place == place_ && first + bytes <= data() + bytes_;
  }
  void leave_open() {
    set_open(true);
    is_left_open_ = true;
  }
  void set_open(bool is_open) const {
    if (place_ == GpuPlace::pinned || is_left_open_) return;
    ::mprotect(pages_, usable_, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

 private:
  static std::size_t page() { return static_cast<std::size_t>(::getpagesize()); }

  GpuPlace place_;
  std::size_t bytes_;
  std::size_t usable_;
  std::byte* pages_ = nullptr;
  bool is_left_open_ = false;
};

class EmulatedGpu;

/// A pointer alone must lead to its GPU, as with CUDA. One lock guards all of them, and whoever
/// holds it runs the queues.
struct Machine {
  std::recursive_mutex mutex;
  std::set<EmulatedGpu*> gpus;
};

Machine& machine() {
  static Machine only;
  return only;
}

class EmulatedGpu final : public Accelerator {
 public:
  explicit EmulatedGpu(Emulation emulation) : emulation_(std::move(emulation)) {
    const std::scoped_lock lock(machine().mutex);
    machine().gpus.insert(this);
  }
  EmulatedGpu(const EmulatedGpu&) = delete;
  EmulatedGpu& operator=(const EmulatedGpu&) = delete;
  ~EmulatedGpu() override {
    const std::scoped_lock lock(machine().mutex);
    machine().gpus.erase(this);
  }

  /// Copies at once. `on_device` is one of the two.
  static void copy_now(const void* from, void* to, std::size_t bytes, const void* on_device) {
    if (bytes == 0) return;
    const std::scoped_lock lock(machine().mutex);
    for (const EmulatedGpu* gpu : machine().gpus) {
      const GuardedPages* pages = gpu->pages_of(GpuPlace::device, on_device, bytes);
      if (pages == nullptr) continue;
      pages->set_open(true);
      std::memcpy(to, from, bytes);
      return pages->set_open(false);
    }
    expect(false, "the memory is an emulated GPU's");
  }

  void* allocate(GpuPlace place, std::size_t bytes) override {
    expect(bytes > 0, "an allocation has bytes");
    auto pages = std::make_unique<GuardedPages>(place, bytes);
    std::byte* data = pages->data();
    const std::scoped_lock lock(machine().mutex);
    if (shared_) pages->leave_open();
    memory_.emplace(data, std::move(pages));
    return data;
  }

  void release(GpuPlace /*place*/, void* memory) noexcept override {
    const std::scoped_lock lock(machine().mutex);
    for (std::size_t queue = 0; queue < kGpuQueues; ++queue)
      finish(end_of(static_cast<GpuQueue>(queue)));
    expect(memory_.erase(static_cast<std::byte*>(memory)) == 1, "what is released was allocated");
  }

  bool holds(const void* memory, std::size_t bytes) const override {
    return holds(GpuPlace::device, memory, bytes);
  }

  void copy(GpuQueue queue, const void* from, void* to, std::size_t bytes) override {
    const auto in = [&](GpuPlace place, const void* first) { return holds(place, first, bytes); };
    using enum GpuPlace;
    expect(in(device, from) ? in(device, to) || in(pinned, to) : in(pinned, from) && in(device, to),
           "a copy stays within device and pinned memory");
    if (in(pinned, from)) emulation_.traffic->up += bytes;
    if (in(pinned, to)) emulation_.traffic->down += bytes;
    give(queue, {.work = [=] { std::memcpy(to, from, bytes); }});
  }

  void zero(GpuQueue queue, void* memory, std::size_t bytes) override {
    expect(holds(GpuPlace::device, memory, bytes), "what is cleared is on the device");
    give(queue, {.work = [=] { std::memset(memory, 0, bytes); }});
  }

  void launch(GpuQueue queue, const GpuKernel& kernel) override {
    expect(kernel.count > 0, "a launch has threads");
    emulation_.on_launch(kernel);
    give(queue, {.work = [=] { emulate(kernel); }});
  }

  void matmul(const BlasMatmul& product) override {
    for (const void* matrix : {product.a, product.b, static_cast<const void*>(product.c)}) {
      expect(holds(GpuPlace::device, matrix, 1), "a product is on the device");
    }
    give(GpuQueue::compute, {.work = [=] { emulate(product); }});
    if (!emulation_.multiplies_wrongly) return;
    const std::span values(product.c, std::size_t{1} * product.m * product.n * product.count);
    give(GpuQueue::compute, {.work = [=] {
           for (float& value : values) value *= 2;
         }});
  }

  bool convolve(const DnnProblem& problem, const DnnTensors& tensors) override {
    for (const void* tensor : {tensors.x, tensors.w, tensors.y}) {
      expect(holds(GpuPlace::device, tensor, 1) &&
                 reinterpret_cast<std::uintptr_t>(tensor) % DnnTensors::kAlignment == 0,
             "a convolution is on the device, and aligned");
    }
    if (emulation_.has_cudnn) give(GpuQueue::compute, {.work = [=] { emulate(problem, tensors); }});
    return emulation_.has_cudnn;
  }

  // The other library works on the host, and at once. So all that precedes it must have been done.
  void* share(GpuQueue queue) override {
    const std::scoped_lock lock(machine().mutex);
    shared_ = queue;
    for (const auto& [data, pages] : memory_) pages->leave_open();
    return &line_of(queue);
  }

  GpuEvent make_event() override {
    const std::scoped_lock lock(machine().mutex);
    events_.emplace_back();
    return static_cast<GpuEvent>(events_.size() - 1);
  }

  void record(GpuEvent event, GpuQueue queue) override {
    const std::scoped_lock lock(machine().mutex);
    point_of(event) = end_of(queue);
  }

  void make_queue_wait(GpuQueue queue, GpuEvent event) override {
    const std::scoped_lock lock(machine().mutex);
    give(queue, {.after = point_of(event), .work = [] {}});
  }

  void wait(GpuEvent event) override {
    emulation_.check_health();
    const std::scoped_lock lock(machine().mutex);
    finish(point_of(event));
  }

 private:
  /// Where a queue has done so many tasks.
  struct Point {
    GpuQueue queue = GpuQueue::compute;
    std::size_t tasks = 0;
  };
  struct Task {
    Point after;
    std::function<void()> work;
  };
  struct Line {
    std::deque<Task> waiting;
    std::size_t done = 0;
  };

  Line& line_of(GpuQueue queue) { return lines_.at(static_cast<std::size_t>(queue)); }
  Point& point_of(GpuEvent event) { return events_.at(static_cast<std::size_t>(event)); }
  Point end_of(GpuQueue queue) {
    return {queue, line_of(queue).done + line_of(queue).waiting.size()};
  }
  bool has_passed(Point point) { return line_of(point.queue).done >= point.tasks; }

  bool holds(GpuPlace place, const void* memory, std::size_t bytes) const {
    return pages_of(place, memory, bytes) != nullptr;
  }

  const GuardedPages* pages_of(GpuPlace place, const void* memory, std::size_t bytes) const {
    const std::scoped_lock lock(machine().mutex);
    const auto* first = static_cast<const std::byte*>(memory);
    const auto next = memory_.upper_bound(first);
    if (next == memory_.begin()) return nullptr;
    const GuardedPages* pages = std::prev(next)->second.get();
    return pages->holds(place, first, bytes) ? pages : nullptr;
  }

  void give(GpuQueue queue, Task task) {
    const std::scoped_lock lock(machine().mutex);
    line_of(queue).waiting.push_back(std::move(task));
    if (queue == shared_) finish(end_of(queue));
    for (const GpuQueue hasty : emulation_.hasty) {
      Point ready{hasty, line_of(hasty).done};
      for (const Task& next : line_of(hasty).waiting) {
        if (!has_passed(next.after)) break;
        ++ready.tasks;
      }
      finish(ready);
    }
  }

  void finish(Point point) {
    if (has_passed(point)) return;
    const FlushDenormals flush;
    for (const auto& [data, pages] : memory_) pages->set_open(true);
    run_until(point);
    for (const auto& [data, pages] : memory_) pages->set_open(false);
  }

  void run_until(Point point) {
    for (Line& line = line_of(point.queue); !has_passed(point); ++line.done) {
      run_until(line.waiting.front().after);
      line.waiting.front().work();
      line.waiting.pop_front();
    }
  }

  Emulation emulation_;
  std::optional<GpuQueue> shared_;
  std::map<const std::byte*, std::unique_ptr<GuardedPages>> memory_;
  std::array<Line, kGpuQueues> lines_;
  std::vector<Point> events_;
};

}  // namespace

std::unique_ptr<Accelerator> make_emulated_gpu(Emulation emulation) {
  return std::make_unique<EmulatedGpu>(std::move(emulation));
}

void read_emulated(const void* from, std::span<std::byte> to) {
  EmulatedGpu::copy_now(from, to.data(), to.size(), from);
}

void write_emulated(std::span<const std::byte> from, void* to) {
  EmulatedGpu::copy_now(from.data(), to, from.size(), to);
}

}  // namespace holdfast
