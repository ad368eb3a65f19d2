#include "worker/read_ahead_queue.h"

#include <algorithm>

namespace holdfast {
namespace {

SliceRequest request_after(const SliceReport& slice) {
  SliceRequest request = slice.request;
  request.from = slice.next;
  return request;
}

/// False if a lane has run dry, since what comes then depends on the others.
bool follow(std::span<const SliceReport> slices, std::vector<SliceReport>& next) {
  next.clear();
  for (const SliceReport& slice : slices) next.push_back({.request = request_after(slice)});
  return std::ranges::none_of(slices, [](const SliceReport& slice) { return slice.next.dry; });
}

}  // namespace

bool ReadAheadQueue::Task::has(std::span<const SliceReport> wanted) const {
  return is_whole &&
         std::ranges::equal(slices, wanted, {}, &SliceReport::request, &SliceReport::request);
}

void ReadAheadQueue::fill(SliceInput& input, std::span<const SliceReport> last) {
  if (const Task* next = front();
      next != nullptr &&
      !(next->is_whole &&
        std::ranges::equal(next->slices, last, {}, &SliceReport::request, request_after))) {
    clear();
  }
  for (; size_ < tasks_.size(); ++size_) {
    Task& task = tasks_.at((front_ + size_) % tasks_.size());
    const Task* before = front();
    if (before == nullptr && !follow(last, task.slices)) return;
    task.is_whole = task.is_read = task.has_pulled_rows = false;
    context_.runtime.run(
        Background::compute,
        [&input, &task, before] {
          if (before != nullptr && !(before->is_whole && follow(before->slices, task.slices)))
            return;
          input.read_all(task.bank, task.slices);
          task.is_whole = true;
        },
        // An error is met again if these slices are ever asked for.
        [this, &task](const std::exception_ptr& /*error*/) {
          task.is_read = true;
          on_read_();
        });
  }
}

void ReadAheadQueue::pop() {
  front_ = (front_ + 1) % tasks_.size();
  --size_;
}

}  // namespace holdfast
