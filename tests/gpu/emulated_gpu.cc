#include "tests/gpu/emulated_gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "base/error.h"
#include "compute/cpu/denormals.h"
#include "compute/cuda/kernel.h"
#include "tests/gpu/emulated_libraries.h"

namespace holdfast {
namespace {

constexpr std::array kQueues{GpuQueue::compute, GpuQueue::upload, GpuQueue::download};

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
  void set_open(bool is_open) const {
    if (place_ == GpuPlace::pinned) return;
    ::mprotect(pages_, usable_, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

 private:
  static std::size_t page() { return static_cast<std::size_t>(::getpagesize()); }

  GpuPlace place_;
  std::size_t bytes_;
  std::size_t usable_;
  std::byte* pages_ = nullptr;
};

class EmulatedGpu final : public Accelerator {
 public:
  explicit EmulatedGpu(Emulation emulation) : emulation_(std::move(emulation)) {}

  void* allocate(GpuPlace place, std::size_t bytes) override {
    expect(bytes > 0, "an allocation has bytes");
    auto pages = std::make_unique<GuardedPages>(place, bytes);
    std::byte* data = pages->data();
    memory_.emplace(data, std::move(pages));
    return data;
  }

  void release(GpuPlace /*place*/, void* memory) noexcept override {
    for (const GpuQueue queue : kQueues) finish(end_of(queue));
    expect(memory_.erase(static_cast<std::byte*>(memory)) == 1, "what is released was allocated");
  }

  void copy(GpuQueue queue, const void* from, void* to, std::size_t bytes) override {
    const auto in = [&](GpuPlace place, const void* first) { return holds(place, first, bytes); };
    using enum GpuPlace;
    expect(in(device, from) ? in(device, to) || in(pinned, to) : in(pinned, from) && in(device, to),
           "a copy stays within device and pinned memory");
    give(queue, {.work = [=] { std::memcpy(to, from, bytes); }});
  }

  void zero(void* memory, std::size_t bytes) override {
    expect(holds(GpuPlace::device, memory, bytes), "what is cleared is on the device");
    give(GpuQueue::compute, {.work = [=] { std::memset(memory, 0, bytes); }});
  }

  void launch(const GpuKernel& kernel) override {
    expect(kernel.count > 0, "a launch has threads");
    give(GpuQueue::compute, {.work = [=] { emulate(kernel); }});
  }

  void multiply(const BlasProduct& product) override {
    for (const void* matrix : {product.a, product.b, static_cast<const void*>(product.c)}) {
      expect(holds(GpuPlace::device, matrix, 1), "a product is on the device");
    }
    give(GpuQueue::compute, {.work = [=] { emulate(product); }});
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

  GpuEvent make_event() override {
    events_.emplace_back();
    return static_cast<GpuEvent>(events_.size() - 1);
  }

  void record(GpuEvent event, GpuQueue queue) override { point_of(event) = end_of(queue); }

  void hold_back(GpuQueue queue, GpuEvent event) override {
    give(queue, {.after = point_of(event), .work = [] {}});
  }

  void wait(GpuEvent event) override {
    emulation_.check_health();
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
    const auto* first = static_cast<const std::byte*>(memory);
    const auto next = memory_.upper_bound(first);
    return next != memory_.begin() && std::prev(next)->second->holds(place, first, bytes);
  }

  void give(GpuQueue queue, Task task) {
    line_of(queue).waiting.push_back(std::move(task));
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
  std::map<const std::byte*, std::unique_ptr<GuardedPages>> memory_;
  std::array<Line, kQueues.size()> lines_;
  std::vector<Point> events_;
};

}  // namespace

std::unique_ptr<Accelerator> make_emulated_gpu(Emulation emulation) {
  return std::make_unique<EmulatedGpu>(std::move(emulation));
}

}  // namespace holdfast
