#include "core/protocol/held_lanes.h"

#include <gmock/gmock.h>

namespace holdfast::held_lanes_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::size_t> held_of(const HeldLanes& held, std::size_t lanes) {
  std::vector<std::size_t> numbers;
  held.for_each(lanes, [&](LaneId lane) { numbers.push_back(index_of(lane)); });
  return numbers;
}

TEST(HeldLanes, TheDealRepeatsOrIsCutToFitAnEpoch) {
  const HeldLanes held{.dealt = 4, .own = {lane_at(1), lane_at(3)}};
  EXPECT_THAT(held_of(held, 4), ElementsAre(1, 3));
  EXPECT_THAT(held_of(held, 3), ElementsAre(1));
  EXPECT_THAT(held_of(held, 10), ElementsAre(1, 3, 5, 7, 9));
  EXPECT_THAT(held_of({}, 4), IsEmpty());
}

}  // namespace
}  // namespace holdfast::held_lanes_test
