#include "worker/team_sum.h"

#include <algorithm>
#include <cstring>

#include "base/copy.h"
#include "protocol/actor.h"

namespace holdfast {
namespace {

/// A run carries any bits. The first float's are the length of the message.
std::vector<float> to_run(const Push& push) {
  Codec codec;
  const std::span<const std::byte> bytes = codec.encode(&push);
  std::vector<float> run(2 + (bytes.size() / sizeof(float)));
  const auto length = static_cast<std::uint32_t>(bytes.size());
  std::memcpy(run.data(), &length, sizeof length);
  std::memcpy(&run[1], bytes.data(), bytes.size());
  return run;
}

Push from_run(std::span<const float> run) {
  std::uint32_t length = 0;
  if (!run.empty()) std::memcpy(&length, run.data(), sizeof length);
  Codec codec;
  const Push* push = sizeof(float) + length <= run.size_bytes()
                         ? as<Push>(codec.decode(std::as_bytes(run.subspan(1)).first(length)))
                         : nullptr;
  if (push == nullptr) throw CollectiveError("a teammate sent something other than its slices");
  return *push;
}

auto moment_of(const Push& push) { return std::pair(push.view, push.version); }

/// By rank, once all are at the moment of `own`; none if another is past it.
std::vector<Push> line_up(Communicator& team, const Push& own, Instant deadline) {
  const std::vector<float> run = to_run(own);
  const std::vector<std::span<const float>> runs(team.roster().size(), run);
  for (;;) {
    std::vector<Push> pushes;
    for (const std::span<const float> theirs : team.exchange(runs, deadline)) {
      pushes.push_back(from_run(theirs));
    }
    const auto [first, last] = std::ranges::minmax_element(pushes, {}, moment_of);
    if (moment_of(*last) > moment_of(own)) return {};
    if (moment_of(*first) == moment_of(own)) return pushes;
  }
}

}  // namespace

std::optional<Push> add_with_team(Communicator& team, const Push& own,
                                  std::span<const float> gradient, std::span<float> sum,
                                  Instant deadline) {
  const std::vector<Push> pushes = line_up(team, own, deadline);
  if (pushes.empty()) return std::nullopt;
  Push all = own;
  all.slices.clear();
  for (const Push& push : pushes) {
    all.slices.insert(all.slices.end(), push.slices.begin(), push.slices.end());
  }
  if (std::ranges::any_of(all.slices, &SliceReport::examples)) {
    copy_floats(gradient, sum);
    std::ranges::fill(sum.subspan(gradient.size()), 0.0F);
    team.all_reduce(sum, deadline);
  }
  return all;
}

}  // namespace holdfast
