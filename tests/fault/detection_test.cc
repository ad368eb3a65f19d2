#include <gmock/gmock.h>

#include "fault/membership.h"
#include "fault/stragglers.h"

namespace holdfast::detection_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr LinkId kSupervisorLink{1};
constexpr LinkId kReplicaLink{2};

auto one_loss(const char* cause) {
  return ElementsAre(Field(&ReplicaFailure::cause, HasSubstr(cause)));
}

/// A supervisor with one replica, under a timeout of two seconds.
class Detector : public testing::Test {
 protected:
  void join(Role role) {
    identity_.name = ReplicaName{.role = role};
    membership_.admit(kSupervisorLink, {.incarnation = identity_.supervisor}, now_);
    membership_.admit(kReplicaLink, identity_, now_);
  }

  void pass(Duration time, std::initializer_list<LinkId> speaking) {
    for (const Instant end = now_ + time; now_ < end; membership_.check(now_ += kTick)) {
      for (const LinkId link : speaking) {
        membership_.hear_replica(link, now_);
        membership_.hear_supervisor(link, now_);
      }
    }
  }

  Instant now_{1h};
  Identity identity_{.incarnation = Incarnation{20}, .supervisor = Incarnation{10}};
  Membership membership_{{.timeout_seconds = 2, .stuck_seconds = 5}, now_};
};

TEST_F(Detector, AFrozenReplicaIsKilledByItsSupervisor) {
  join(Role::ps);
  pass(1900ms, {kSupervisorLink});
  EXPECT_THAT(membership_.take_losses(), IsEmpty());
  pass(200ms, {kSupervisorLink});
  EXPECT_THAT(membership_.take_losses(), one_loss("was frozen"));
  EXPECT_EQ(membership_.take_restarts().at(0).second.incarnation, identity_.incarnation);
}

TEST_F(Detector, ASilentHostIsCutOffAndMayComeBack) {
  join(Role::worker);
  pass(2100ms, {});
  EXPECT_THAT(membership_.take_losses(), one_loss("was cut off"));
  EXPECT_EQ(membership_.find(identity_.incarnation), nullptr);
  EXPECT_TRUE(membership_.admit(LinkId{3}, identity_, now_));
  EXPECT_NE(membership_.find(identity_.incarnation), nullptr);
}

TEST_F(Detector, AHeartbeatDoesNotHideStuckWork) {
  join(Role::worker);
  membership_.hear_replica(kReplicaLink, now_)->work.busy_for = 6s;
  pass(kTick, {kSupervisorLink, kReplicaLink});
  EXPECT_THAT(membership_.take_losses(), one_loss("cluster.stuck_seconds"));
  EXPECT_EQ(membership_.take_restarts().size(), 1);
}

TEST_F(Detector, AWorkerThatHangsUpIsLostAtOnce) {
  join(Role::worker);
  membership_.hung_up(kReplicaLink, now_);
  EXPECT_THAT(membership_.take_losses(), ElementsAre(Field(&ReplicaFailure::is_guess, true)));
}

TEST_F(Detector, AServerThatHangsUpMayCallAgain) {
  join(Role::ps);
  membership_.hung_up(kReplicaLink, now_);
  pass(1s, {kSupervisorLink});
  membership_.admit(LinkId{3}, identity_, now_);
  pass(5s, {kSupervisorLink, LinkId{3}});
  EXPECT_THAT(membership_.take_losses(), IsEmpty());
}

TEST_F(Detector, ASlowStartIsNoTimeSpentListening) {
  now_ += 1h;
  pass(1s, {});
  EXPECT_EQ(membership_.awake_for(), 1s - kTick);
}

TEST_F(Detector, ANameIsNotTakenFromALiveReplicaNorGivenBackToARetiredOne) {
  join(Role::worker);
  const Identity rival{
      .name = identity_.name, .incarnation = Incarnation{21}, .supervisor = Incarnation{11}};
  EXPECT_FALSE(membership_.admit(LinkId{3}, rival, now_));
  membership_.retire(*identity_.name, identity_.supervisor);
  EXPECT_FALSE(membership_.admit(LinkId{4}, identity_, now_));
  EXPECT_TRUE(membership_.admit(LinkId{5}, rival, now_));
}

/// Three workers with a lane each, whose slices take 10 ms unless a test says otherwise.
class Pace : public testing::Test {
 protected:
  Pace() {
    for (Replica& worker : workers_) {
      worker.identity.incarnation = static_cast<Incarnation>(holders_.size() + 1);
      holders_.push_back({.worker = &worker, .lanes = 1});
    }
  }

  std::optional<Straggler> window(Duration last_slice_time) {
    for (Replica& worker : workers_) {
      worker.work.slices += 10;
      worker.work.computed_for += 10 * (&worker == &workers_.back() ? last_slice_time : 10ms);
    }
    return stragglers_.find_slow(holders_, 3, now_ += 3s);
  }

  Instant now_{1h};
  std::array<Replica, 3> workers_;
  std::vector<LaneHolder> holders_;
  Stragglers stragglers_;
};

TEST_F(Pace, AWorkerIsSlowOnlyIfItStaysFarBehind) {
  EXPECT_FALSE(window(25ms));
  EXPECT_FALSE(window(25ms));
  EXPECT_FALSE(window(100ms));
  EXPECT_FALSE(window(10ms));
  EXPECT_FALSE(window(100ms));
  EXPECT_EQ(window(100ms).value().worker, &workers_.back());
}

TEST_F(Pace, NobodyIsLateForAFirstStepOrForOneThatTransfersMakeLong) {
  window(10ms);
  EXPECT_FALSE(Stragglers::check_late(holders_[0], 1h, 0s, holders_));
  EXPECT_FALSE(Stragglers::check_late(holders_[0], 7s, 2s, holders_));
  EXPECT_TRUE(Stragglers::check_late(holders_[0], 9s, 2s, holders_));
}

TEST_F(Pace, PatienceGrowsForSlicesThatAreSlowByNature) {
  window(10ms);
  EXPECT_FALSE(Stragglers::check_late(holders_[0], 900ms, 12ms, holders_));
  EXPECT_TRUE(Stragglers::check_late(holders_[0], 3s, 12ms, holders_));
  workers_[0].quarantines = 2;
  workers_[0].work.busy_for = 3s;
  EXPECT_FALSE(Stragglers::check_late(holders_[0], 3s, 12ms, holders_));
}

}  // namespace
}  // namespace holdfast::detection_test
