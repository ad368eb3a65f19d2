// What counts as a segment, in which order segments are taken, and what is remembered of them.

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "core/provider/arrival_queue.h"
#include "data/segments.h"
#include "fault/segment_list.h"
#include "tests/support/files.h"

namespace holdfast::arrivals_test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr double kBegan = 100;

Arrival arrival(char name, double time, std::uint64_t stamp = 1) {
  return {.path = {name}, .id = static_cast<std::uint64_t>(name), .stamp = stamp, .time = time};
}

void see_at(Duration time, ArrivalQueue& queue, const std::vector<Arrival>& arrivals) {
  queue.see(arrivals, Instant(time), Instant(time));
}

std::string drain(ArrivalQueue& queue) {
  std::string order;
  while (const Arrival* next = queue.next()) {
    order += next->path;
    queue.remove(next->id);
  }
  return order;
}

TEST(ArrivalQueue, GoesByNameBeforeTheStartAndInABurstAndOtherwiseByTime) {
  const std::vector all{arrival('a', 130),   arrival('b', 99),  arrival('c', 50),
                        arrival('d', 110.4), arrival('e', 110), arrival('f', 120)};
  ArrivalQueue queue(1s, kBegan);
  see_at(0s, queue, all);
  EXPECT_EQ(drain(queue), "");
  see_at(1s, queue, all);
  EXPECT_EQ(drain(queue), "bcdefa");
}

TEST(ArrivalQueue, AFileThatGrowsHoldsNoOtherUp) {
  ArrivalQueue queue(1s, kBegan);
  see_at(0s, queue, {arrival('a', 110), arrival('b', 110.1)});
  see_at(1s, queue, {arrival('a', 111, 2), arrival('b', 110.1)});
  EXPECT_EQ(drain(queue), "b");
  see_at(2s, queue, {arrival('a', 111, 2)});
  EXPECT_EQ(drain(queue), "a");
}

TEST(ArrivalQueue, WhatIsSetAsideComesBackWhenItChangesOrItsTimeIsUp) {
  ArrivalQueue queue(1s, kBegan);
  const std::vector both{arrival('a', 110), arrival('b', 120)};
  see_at(0s, queue, both);
  queue.set_aside('a');
  queue.set_aside('b', Instant(5s));
  see_at(4s, queue, both);
  EXPECT_EQ(queue.size(), 0);
  see_at(5s, queue, both);
  EXPECT_EQ(drain(queue), "b");
  see_at(6s, queue, {arrival('a', 130, 2)});
  see_at(7s, queue, {arrival('a', 130, 2)});
  EXPECT_EQ(drain(queue), "a");
}

void apply_scan(SegmentList& list, const std::vector<Arrival>& arrivals) {
  for (const auto& [id, taken] : list.review(arrivals).updates) list.taken[id] = taken;
}

TEST(SegmentList, ANameIsNewAgainOnlyForAnotherFileAfterItWasGone) {
  SegmentList list{.began = kBegan};
  list.put(0, {.arrival = arrival('a', 0)});
  list.passed = 1;
  const std::vector rewritten{arrival('a', 0, 2)};
  EXPECT_THAT(list.review(rewritten).changed, ElementsAre("a"));
  apply_scan(list, rewritten);
  EXPECT_THAT(list.review(rewritten).changed, IsEmpty());
  EXPECT_FALSE(list.is_new(rewritten[0]));

  apply_scan(list, {});
  list = segment_list_from_json(to_json(list));
  EXPECT_FALSE(list.is_new(arrival('a', 0)));
  EXPECT_TRUE(list.is_new(arrival('a', 0, 3)));
}

TEST(SegmentList, StaysBoundedWhileOldFilesAreDeleted) {
  SegmentList list{.began = kBegan};
  const Arrival kept{.id = 0};
  for (std::uint64_t number = 0; number < 4 * SegmentList::kRemembered; ++number) {
    list.put(number, {.arrival = {.id = number}});
    list.passed = number + 1;
    list.trim(number);
    apply_scan(list, {kept});
  }
  EXPECT_EQ(list.open.size(), 1);
  EXPECT_LE(list.taken.size(), SegmentList::kRemembered + 2);
  EXPECT_FALSE(list.is_new(kept));
}

class FollowedFolder : public testing::Test {
 protected:
  static constexpr std::string_view kRows = "x,y\n1,2\n3,5\n4,4\n";

  void add(const std::string& name, std::string_view text = kRows) const {
    fs::create_directories((folder_ / name).parent_path());
    write_file(folder_ / name, text);
  }

  std::unique_ptr<SegmentSource> watch(std::string_view pattern) const {
    return watch_segments(job_from_json(
        R"({"data": {"follow": true, "train": ")" + (folder_ / pattern).string() + R"("},
        "features": {"x": {"type": "number"}, "y": {"type": "number"}},
        "model": {"layers": [{"type": "dense", "units": 1}], "loss": {"type": "mean_squared_error", "target": "y"}}})",
        "the test"));
  }

  std::vector<std::string> names_in(const FolderScan& scan) const {
    std::vector<std::string> names;
    names.reserve(scan.arrivals.size());
    for (const Arrival& found : scan.arrivals)
      names.push_back(fs::relative(found.path, folder_.path()));
    return names;
  }

  ScratchFolder folder_;
};

TEST_F(FollowedFolder, HasItsFilesAndItsMarkedFolders) {
  for (const char* name : {"in/day_10.csv", "in/day_2.json", "in/.day_3.csv", "in/day_4.csv.part",
                           "in/day_5.tmp", "in/day_10.csv.md5", "in/_day_6.csv", "in/README.md",
                           "in/y=1/d=1/a.csv", "in/y=1/d=1/_SUCCESS", "in/y=1/d=2/a.csv"})
    add(name);
  add("in/empty.csv", "");
  const std::unique_ptr<SegmentSource> source = watch("in");
  const FolderScan scan = source->scan();
  EXPECT_THAT(names_in(scan), ElementsAre("in/day_2.json", "in/day_10.csv", "in/y=1/d=1"));
  EXPECT_EQ(scan.unmarked, folder_ / "in/y=1/d=2");
  EXPECT_FALSE(source->may_have_changed());
  add("in/empty.csv");
  EXPECT_TRUE(source->may_have_changed());
  EXPECT_THAT(names_in(watch("in/**/*.csv")->scan()),
              ElementsAre("in/day_10.csv", "in/empty.csv", "in/y=1/d=1/a.csv", "in/y=1/d=2/a.csv"));
}

TEST_F(FollowedFolder, AMarkedFolderLeavesOutTheMarkedOnesInItAndShowsLateParts) {
  for (const char* name : {"d/h1/a.csv", "d/h1/_SUCCESS", "d/_SUCCESS"}) add(name);
  const std::unique_ptr<SegmentSource> source = watch("");
  const Arrival before = source->scan().arrivals.at(0);
  EXPECT_THAT(names_in(source->scan()), ElementsAre("d/h1"));
  add("d/loose.csv");
  add("d/h1/late.csv");
  fs::last_write_time(folder_ / "d/h1", fs::file_time_type::clock::now() + 1h);
  const FolderScan scan = source->scan();
  ASSERT_THAT(names_in(scan), ElementsAre("d/h1", "d"));
  EXPECT_NE(scan.arrivals[0].stamp, before.stamp);
  EXPECT_THAT(source->inspect(scan.arrivals[1]).listing,
              testing::AllOf(HasSubstr("loose.csv"), testing::Not(HasSubstr("h1"))));
}

TEST_F(FollowedFolder, KeepsItsIdsAndDigestsWhenItMoves) {
  add("in/a.csv");
  add("moved/a.csv");
  const Arrival before = watch("in")->scan().arrivals.at(0);
  const Arrival after = watch("moved/*.csv")->scan().arrivals.at(0);
  EXPECT_EQ(before.id, after.id);
  EXPECT_EQ(watch("in")->inspect(before).digest, watch("moved")->inspect(after).digest);
}

TEST_F(FollowedFolder, TellsFilesThatAreOpenEmptyOrWrong) {
  const std::unique_ptr<SegmentSource> source = watch("");
  const auto verdict = [&] { return source->inspect(source->scan().arrivals.at(0)).verdict; };
  add("a.csv");
  {
    const std::ofstream writer(folder_ / "a.csv", std::ios::app);
    EXPECT_EQ(verdict(), Inspection::Verdict::still_written);
  }
  EXPECT_EQ(verdict(), Inspection::Verdict::ready);
  add("a.csv", "x,y\n");
  EXPECT_EQ(verdict(), Inspection::Verdict::has_no_example);
  add("a.csv", "x,z\n1,2\n");
  EXPECT_THAT(verdict, ThrowsMessage<InputError>(HasSubstr("a.csv")));
  EXPECT_THAT([&] { watch("nowhere")->scan(); },
              ThrowsMessage<InputError>(HasSubstr("nowhere does not exist")));
}

}  // namespace
}  // namespace holdfast::arrivals_test
