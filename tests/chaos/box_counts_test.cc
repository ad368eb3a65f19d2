// What a job says of the boxes that it left out.

#include <csignal>

#include "core/job/json_text.h"
#include "tests/support/job_test.h"
#include "tests/support/tfrecord.h"

namespace holdfast::box_counts_test {
namespace {

constexpr std::string_view kJob = R"([data]
train = "records"
eval = "records"
allow_leaks = true
[features]
x = { type = "number" }
boxes = { type = "boxes", count = 1, label_map = "map.pbtxt" }
[model]
layers = [{ type = "dense", input = "x", units = 1 }]
loss = { type = "mean_squared_error", target = "x" }
[train]
batch_size = 4
slices = 2
max_steps = 6
)";

/// An epoch is three steps. Three of its images have a box without area, and two others no box.
class CountedBoxes : public JobTest {
 protected:
  CountedBoxes() {
    write_file(path("job.toml"), kJob);
    write_file(path("map.pbtxt"), "item { id: 4 name: 'cat' }");
    std::string records;
    for (int i = 0; i < 12; ++i) {
      std::string example = keyed("x", float_list({0.5F}));
      if (i >= 2) {
        example += keyed("image/object/bbox/ymin", float_list({0, 0})) +
                   keyed("image/object/bbox/xmin", float_list({0, 0})) +
                   keyed("image/object/bbox/ymax", float_list({1, 1})) +
                   keyed("image/object/bbox/xmax", float_list({1, i < 5 ? 0.0F : 1.0F})) +
                   keyed("image/object/class/label", int_list({4, 4}));
      }
      records += framed(example);
    }
    write_file(path("records"), records);
  }
};

std::vector<std::uint64_t> counts_of(const std::vector<Counter>& counters) {
  std::vector<std::uint64_t> counts;
  counts.reserve(counters.size());
  for (const Counter& counter : counters) counts.push_back(counter.count);
  return counts;
}

TEST_F(CountedBoxes, ReachTheResultTheConsoleAndEvaluate) {
  EXPECT_THAT(run(kTrain).output(),
              AllOf(HasSubstr("24 examples, 6 boxes without area, 4 images without boxes"),
                    HasSubstr("(3 boxes without area, 2 images without boxes)")));
  EXPECT_THAT(counts_of(result().counters), testing::ElementsAre(6, 4));
  EXPECT_THAT(counts_of(result().eval_counters), testing::ElementsAre(3, 2));

  std::filesystem::rename(path("map.pbtxt"), path("moved.pbtxt"));
  EXPECT_THAT(run("holdfast evaluate out").output(),
              HasSubstr("12 examples, 3 boxes without area, 2 images without boxes: "));
  const Value json = parse_json(run("holdfast evaluate out --json").output(), "");
  EXPECT_EQ(json.at("boxes_without_area").number, 3);
  EXPECT_EQ(json.at("images_without_boxes").number, 2);

  const std::string resume = kTrain + "--set features.boxes.label_map=moved.pbtxt ";
  run(resume + "--set train.max_steps=9");
  EXPECT_THAT(counts_of(result().counters), testing::ElementsAre(9, 6));
  write_file(path("moved.pbtxt"), "item { id: 4 name: 'dog' }");
  EXPECT_THAT(run(resume + "--set train.max_steps=12", 2).errors(),
              HasSubstr("cannot resume with other classes"));
}

TEST_F(CountedBoxes, CountOnceWhateverDies) {
  Process& job = start(kTrainForever + "--workers 2 --ps 1");
  await_training(2);
  save(job);
  for (const char* victim : {"worker 1", "ps 0"}) disturb(victim, SIGKILL);
  stop({&job});
  const Step epochs = (result().steps / 3) + 1;
  EXPECT_GE(result().counters.at(0).count, 3 * (epochs - 1));
  run(kTrain + "--set train.max_steps=" + std::to_string(3 * epochs));
  EXPECT_THAT(counts_of(result().counters), testing::ElementsAre(3 * epochs, 2 * epochs));
}

}  // namespace
}  // namespace holdfast::box_counts_test
