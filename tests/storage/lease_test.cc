#include "core/storage/lease.h"

#include <gmock/gmock.h>

#include <array>
#include <future>
#include <latch>

#include "core/storage/held_lease.h"
#include "core/storage/lease_watch.h"
#include "core/storage/local_store.h"
#include "core/storage/process_mark.h"
#include "core/storage/term_store.h"
#include "core/storage/unavailable.h"
#include "tests/support/files.h"

namespace holdfast::lease_test {
namespace {

using namespace std::chrono_literals;

Lease lease_of(std::uint64_t term, std::uint64_t holder) {
  return {.term = Term{term}, .holder = Incarnation{holder}, .host = "a", .length = 1s};
}

class Leases : public testing::Test {
 protected:
  ScratchFolder scratch_;
  LocalStore store_{scratch_ / "out"};
};

TEST_F(Leases, ReadAsTheyWereWritten) {
  EXPECT_FALSE(read_lease(store_));
  Lease lease = lease_of(9, 1);
  ASSERT_TRUE(claim_lease(store_, lease));
  lease.master = Address{.host = std::string(253, 'h'), .port = 2222, .local = "socket"};
  lease.state = Lease::State::offered;
  lease.supervisors = 3;
  EXPECT_FALSE(renew_lease(store_, lease));
  EXPECT_EQ(read_lease(store_), lease);
  ASSERT_TRUE(claim_lease(store_, lease_of(10, 2)));
  EXPECT_EQ(read_lease(store_), lease_of(10, 2));
  EXPECT_THAT(store_.list(kLeasesFolder), testing::ElementsAre("10"));
}

TEST_F(Leases, GoToOneOfThoseWhoRace) {
  std::array<std::future<bool>, 8> racers;
  std::latch start(racers.size());
  for (std::size_t racer = 0; racer < racers.size(); ++racer) {
    racers[racer] = std::async(std::launch::async, [&, racer] {
      start.arrive_and_wait();
      return claim_lease(store_, lease_of(1, racer + 1));
    });
  }
  EXPECT_EQ(std::ranges::count_if(racers, [](auto& racer) { return racer.get(); }), 1);
}

TEST_F(Leases, OfAnOldTermCannotBeClaimedOrRenewedOnceItsFileIsGone) {
  ASSERT_TRUE(claim_lease(store_, lease_of(1, 1)));
  ASSERT_TRUE(claim_lease(store_, lease_of(2, 2)));
  EXPECT_EQ(renew_lease(store_, lease_of(1, 1)), lease_of(2, 2));
  EXPECT_FALSE(claim_lease(store_, lease_of(1, 3)));
  EXPECT_EQ(read_lease(store_), lease_of(2, 2));
}

TEST_F(Leases, AreLostWithTheirDirectoryThoughAnotherJobHasTheSameTerm) {
  ASSERT_TRUE(claim_lease(store_, lease_of(1, 1)));
  store_.remove("");
  EXPECT_THROW(renew_lease(store_, lease_of(1, 1)), DirectoryLost);
  ASSERT_TRUE(claim_lease(store_, lease_of(1, 2)));
  EXPECT_THROW(renew_lease(store_, lease_of(1, 1)), DirectoryLost);
}

TEST_F(Leases, ThatAreTornKeepTheirTermAndNameNobody) {
  const Lease lease = lease_of(4, 1);
  ASSERT_TRUE(claim_lease(store_, lease));
  std::string text = store_.read_text(lease.file()).value();
  text.at(text.find("\"a\"") + 1) = 'b';
  for (const std::string& torn : {text, text.substr(0, 20), std::string()}) {
    store_.write_text(lease.file(), torn, Durability::cached);
    EXPECT_EQ(read_lease(store_), Lease{.term = lease.term});
  }
}

TEST_F(Leases, FenceOutADeposedLeader) {
  ASSERT_TRUE(claim_lease(store_, lease_of(1, 1)));
  TermStore own(store_, Term{1}, Incarnation{1});
  own.write_text("file", "first", Durability::synced);
  const std::unique_ptr<Upload> upload = own.begin_write("file");
  ASSERT_TRUE(claim_lease(store_, lease_of(2, 2)));
  EXPECT_THROW(upload->finish(), Deposed);
  EXPECT_THROW(own.write_text("file", "late", Durability::cached), Deposed);
  EXPECT_THROW(own.append("file", "late\n"), Deposed);
  EXPECT_THROW(own.remove("file"), Deposed);
  EXPECT_EQ(own.read_text("file"), "first");
}

TEST_F(Leases, AreLiveWhileAnotherMachineRenewsThemAndNotOnceReleased) {
  ASSERT_TRUE(claim_lease(store_, lease_of(1, 1)));
  {
    HeldLease held(store_, lease_of(1, 1));
    held.keep_renewing();
    EXPECT_TRUE(live_lease(store_));
  }
  EXPECT_EQ(read_lease(store_).value().state, Lease::State::released);
  EXPECT_FALSE(live_lease(store_));
}

TEST(LeaseWatch, CountsOnlyTheTimeBetweenReads) {
  LeaseWatch watch(10s);
  Lease lease = lease_of(1, 1);
  const Instant start{1h};
  watch.see(lease, start, start + 5s);
  watch.see(lease, start + 5900ms, start + 20s);
  EXPECT_FALSE(watch.has_lapsed()) << "either read may have happened at any moment of its call";
  watch.see(lease, start + 20s, start + 20s);
  EXPECT_TRUE(watch.has_lapsed()) << "the holder's length counts";
  ++lease.renewals;
  watch.see(lease, start + 21s, start + 21s);
  EXPECT_TRUE(watch.has_just_changed());
  EXPECT_FALSE(watch.has_lapsed());
  EXPECT_EQ(watch.term_seen_for(), 16s);
}

TEST(ProcessMark, TellsThisProcessFromAnEarlierOneWithItsPid) {
  const std::string mark = own_process_mark();
  EXPECT_EQ(is_marked_process_alive(mark), true);
  EXPECT_EQ(is_marked_process_alive(mark + "0"), false);
  EXPECT_EQ(is_marked_process_alive("another machine's " + mark), std::nullopt);
  EXPECT_EQ(is_marked_process_alive(""), std::nullopt);
}

}  // namespace
}  // namespace holdfast::lease_test
