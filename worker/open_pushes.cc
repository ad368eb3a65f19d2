#include "worker/open_pushes.h"

#include <algorithm>

namespace holdfast {

std::span<const SliceRequest> OpenPushes::next_subtree(std::span<const SliceRequest> held) {
  if (held.empty()) return {};
  const Subtree root{.count = held.front().lanes};
  is_pushed_.assign(root.count, false);
  for (const Entry& entry : entries()) {
    for (const SliceReport& slice : entry.message.slices) {
      is_pushed_[index_of(slice.request.lane)] = true;
    }
  }
  const auto is_left = [&](const SliceRequest& slice) { return !is_pushed_[index_of(slice.lane)]; };
  const std::span<const SliceRequest> rest(std::ranges::find_if(held, is_left), held.end());
  if (rest.empty()) return {};
  Subtree run{.first = static_cast<std::uint32_t>(rest.front().lane)};
  while (run.count < rest.size() && rest[run.count].lane == lane_at(run.end()) &&
         is_left(rest[run.count])) {
    ++run.count;
  }
  return rest.first(first_subtree(root, run).count);
}

}  // namespace holdfast
