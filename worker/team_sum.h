#pragma once

#include <optional>
#include <span>

#include "collectives/communicator.h"
#include "protocol/training_messages.h"

namespace holdfast {

/// One member's part in adding a team's gradients. `own` names the view, the version and the slices
/// that `gradient` is of, which is empty if those are. Blocks, and throws as `team` does.
///
/// Members may skip versions. One that is ahead of another waits for it here, and one that is
/// behind gets nothing. Otherwise the result is the push of all the team's slices, whose gradient
/// is in `sum` unless they are all empty.
std::optional<Push> add_with_team(Communicator& team, const Push& own,
                                  std::span<const float> gradient, std::span<float> sum,
                                  Instant deadline);

}  // namespace holdfast
