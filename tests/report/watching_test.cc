// What TensorBoard, Prometheus and a browser make of all this is in tests/peers.

#include <gmock/gmock.h>

#include <filesystem>

#include "core/base/error.h"
#include "core/storage/file_names.h"
#include "core/storage/local_store.h"
#include "report/bottleneck.h"
#include "report/event.h"
#include "report/page_port.h"
#include "report/page_server.h"
#include "report/stale_status.h"
#include "tests/support/files.h"

namespace holdfast::watching_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

ReplicaStatus worker(std::uint32_t index, std::array<double, 4> seconds, std::uint32_t slices = 1) {
  return {.name = {.index = index}, .slices = slices, .step_time = StepTime{seconds}};
}

std::string verdict_on(const std::vector<ReplicaStatus>& replicas) {
  const Bottleneck found = find_bottleneck(replicas).value();
  return std::string(to_string(found.part)) + ": " + found.text;
}

TEST(Bottleneck, IsTheBusiestWorkersLargestPartUnlessTheOthersWaitForIt) {
  EXPECT_FALSE(find_bottleneck(std::vector<ReplicaStatus>(2)));
  EXPECT_THAT(verdict_on({worker(0, {5, 2, 2, 1}), worker(1, {6, 2, 1, 1})}),
              HasSubstr("input: worker 1 spends 60%"));
  EXPECT_THAT(verdict_on({worker(0, {1, 8, 0, 1})}), HasSubstr("compute: worker 0 spends 80%"));
  EXPECT_THAT(verdict_on({worker(0, {0, 1, 1, 8}), worker(1, {0, 2, 0, 8})}),
              HasSubstr("network: exchanging"));
  EXPECT_THAT(verdict_on({worker(0, {0, 2, 7, 1}), worker(1, {7, 2, 0, 1})}),
              AllOf(HasSubstr("waiting: the others wait for worker 1"), HasSubstr("reading")));
  EXPECT_THAT(verdict_on({worker(0, {0, 8, 0, 1}, 2), worker(1, {0, 4, 4, 1})}),
              HasSubstr("holding 2 slices to 1"));
}

TEST(History, StaysSmallAndKeepsTheWholeJobInView) {
  History history;
  constexpr Step kSteps = 5000;
  for (Step step = 1; step <= kSteps; ++step) {
    const auto time = static_cast<double>(step);
    history.add(CurvePoint{.step = step, .loss = step % 2 == 0 ? 3.0 : 1.0});
    if (step % 4 == 0) history.add(Evaluated{.step = step}, {});
    history.add(Incident{.time = time});
    history.observe(
        {.replicas = {{.pid = static_cast<std::int32_t>(step), .state = ReplicaState::lost}}},
        time);
  }
  EXPECT_LE(history.points.size(), History::kMostPoints);
  EXPECT_LT(history.points.front().step, kSteps / 100);
  EXPECT_NEAR(history.points.at(10).loss, 2, 0.15);
  EXPECT_EQ(history.points.back().step, kSteps);
  EXPECT_EQ(history.evaluations.size(), History::kMostPoints);
  EXPECT_EQ(history.evaluations.front().step, 4);
  EXPECT_EQ(history.incidents.size(), History::kMostEntries);
  EXPECT_EQ(history.stints.at({}).size(), History::kMostStints);
  EXPECT_EQ(history.stints.at({}).front().from, 1);
}

TEST(History, AStintEndsWithItsStateItsProcessOrItsRun) {
  History history;
  const auto see = [&](double time, std::int32_t pid, ReplicaState state) {
    history.observe({.replicas = {{.pid = pid, .state = state}}}, time);
  };
  see(1, 7, ReplicaState::running);
  see(2, 7, ReplicaState::running);
  see(3, 0, ReplicaState::lost);
  see(4, 8, ReplicaState::running);
  see(5, 0, ReplicaState::ended);
  history.begin_run(100);
  see(101, 8, ReplicaState::running);
  const auto is = [](double from, double to, ReplicaState state) {
    return testing::FieldsAre(from, to, state, testing::_);
  };
  EXPECT_THAT(history.stints.at({}),
              ElementsAre(is(1, 3, ReplicaState::running), is(3, 4, ReplicaState::lost),
                          is(4, 5, ReplicaState::running), is(101, 101, ReplicaState::running)));
}

TEST(Listen, TakesAPortWithOrWithoutAHost) {
  EXPECT_EQ(parse_listen("none"), std::nullopt);
  EXPECT_EQ(parse_listen("8000"), (Address{.host = "127.0.0.1", .port = 8000}));
  EXPECT_EQ(parse_listen("node3:0"), (Address{.host = "node3"}));
  EXPECT_EQ(parse_listen("[::]:80"), (Address{.host = "::", .port = 80}));
  for (const char* text : {"", "node3", ":80", "65536", "-1", "80x", "::1:80", "[::1]", "[]:80"}) {
    EXPECT_THROW(parse_listen(text), InputError) << text;
  }
  EXPECT_EQ((PagePort{.address = {.host = "0.0.0.0", .port = 80}}).url("node3"),
            "http://node3:80/");
}

class Dashboards : public testing::Test {
 protected:
  Dashboard& next_master() {
    return dashboard_.emplace(store_, "job", [this](std::string_view line) { log_ += line; });
  }

  ScratchFolder folder_;
  LocalStore store_{folder_.path()};
  std::string log_;
  std::optional<Dashboard> dashboard_;
};

TEST_F(Dashboards, ANewMasterKeepsTheCurveAndANewTimelineRewindsIt) {
  Dashboard& first = next_master();
  first.on_timeline(1, 0);
  for (const Step step : {10, 20, 30}) first.on_point({.step = step});
  first.on_end({});

  Dashboard& second = next_master();
  second.on_timeline(1, 0);
  EXPECT_EQ(second.history().points.size(), 3);
  second.on_timeline(2, 20);
  EXPECT_THAT(second.history().points,
              ElementsAre(Field(&CurvePoint::step, 10), Field(&CurvePoint::step, 20)));
}

TEST_F(Dashboards, StatesAreStoredAsWordsAndAnUnknownOneIsDamage) {
  std::string text = to_json(Status{.step = 7, .replicas = {{.state = ReplicaState::silent}}});
  EXPECT_THAT(text, AllOf(HasSubstr(R"("state": "running")"), HasSubstr(R"("state": "silent")")));
  store_.write_text(kStatusFile, text, Durability::cached);
  EXPECT_EQ(read_status(store_, true)->replicas.at(0).state, ReplicaState::silent);
  EXPECT_EQ(read_status(store_, false)->state, JobState::dead);

  store_.write_text(kStatusFile, text.replace(text.find("silent"), 6, "asleep"),
                    Durability::cached);
  EXPECT_EQ(read_status(store_, true)->step, 0);
}

TEST_F(Dashboards, AStatusIsStaleIfItStaysTheSameWhateverTheMastersClockSays) {
  write_dated_status(store_, {}, unix_time() - 3600);
  EXPECT_GE(find_staleness(store_, [](Duration) {}), std::chrono::hours(1));
  for (const double skew : {-3600, 3600}) {
    write_dated_status(store_, {}, unix_time() + skew);
    EXPECT_TRUE(find_staleness(store_, [](Duration) {}));
    EXPECT_FALSE(find_staleness(
        store_, [&](Duration) { write_dated_status(store_, {}, unix_time() + skew + 1); }));
  }
  store_.write_text(kStatusFile, to_json(Status{}), Durability::cached);
  EXPECT_FALSE(find_staleness(store_, [](Duration) {}));
}

TEST_F(Dashboards, DamageAndFailedWritesAreOnlyLogged) {
  store_.write_text(kHistoryFile, R"({"title": 3)", Durability::cached);
  write_file(folder_ / "tensorboard", "in the way");
  Dashboard& dashboard = next_master();
  dashboard.on_point({.step = 1});
  dashboard.on_end({.state = JobState::failed});
  dashboard_.reset();
  EXPECT_THAT(log_, HasSubstr("tensorboard/train"));
  EXPECT_EQ(read_history(store_)->status.state, JobState::failed);
}

TEST_F(Dashboards, AMasterThatIsSilentIsUnhealthyAndSavesNothing) {
  Dashboard& dashboard = next_master();
  EXPECT_EQ(answer_from(dashboard, "/healthz", std::chrono::hours(1)).status, HttpStatus::ok);
  EXPECT_EQ(answer_from(dashboard, "/healthz", Duration{}).status, HttpStatus::unavailable);
  dashboard_.reset();
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(Dashboards, AResultThatNoMasterSawReachesThePage) {
  next_master().on_end({.activity = "training"});
  dashboard_.reset();
  write_result(store_, {.exit_status = kFailed, .error = "the master kept crashing</script>"});
  close_report(store_);
  EXPECT_THAT(*store_.read_text(kReportFile),
              AllOf(HasSubstr("the master kept crashing"), Not(HasSubstr("crashing<"))));
}

}  // namespace
}  // namespace holdfast::watching_test
