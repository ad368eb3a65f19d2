// A detector of red and green squares, from its records to its drawings.

#include <fmt/core.h>

#include <csignal>

#include "core/base/random.h"
#include "core/job/json_text.h"
#include "data/formats/pixels.h"
#include "tests/support/job_test.h"
#include "tests/support/tfrecord.h"

namespace holdfast::detector_test {
namespace {

constexpr std::string_view kJob = R"(seed = 3
[data]
train = "train.tfrecord"
eval = "eval.tfrecord"
[features]
image = { type = "image", from = "image/encoded", height = 24, width = 24, resize = "pad", divide_by = 255 }
boxes = { type = "boxes", names = ["red", "green \"dark\""] }
[model]
layers = [
  { type = "augment", input = "image", flip_horizontal = true, translate = 0.05 },
  { type = "conv2d", filters = 8, kernel_size = 3, strides = 2, padding = "same", activation = "relu" },
  { type = "conv2d", name = "fine", filters = 16, kernel_size = 3, strides = 2, padding = "same", activation = "relu" },
  { type = "max_pool2d", name = "coarse" },
  { type = "ssd", name = "objects", input = ["fine", "coarse"], sizes = [0.25, 0.4], aspect_ratios = 1 },
]
loss = { type = "ssd", target = "boxes" }
metrics = ["map50"]
[optimizer]
learning_rate = 0.01
[train]
batch_size = 18
slices = 9
max_steps = 200
[checkpoint]
every_steps = 25
)";

constexpr std::size_t kHeight = 32;
constexpr std::size_t kWidth = 48;
constexpr std::size_t kSide = 12;

/// A grey picture, with a square that is lit in one channel if its `side` is not 0.
std::string picture(std::size_t top, std::size_t left, std::size_t side, std::size_t channel) {
  Pixels pixels{.height = kHeight, .width = kWidth, .channels = 3};
  pixels.samples.assign(kHeight * kWidth * 3, 40);
  for (std::size_t y = top; y < top + side; ++y) {
    for (std::size_t x = left; x < left + side; ++x) {
      pixels.samples[(((y * kWidth) + x) * 3) + channel] = 255;
    }
  }
  return encode_png(pixels);
}

/// Every tenth has no square.
std::string records(std::size_t count) {
  RandomStream random{RandomKey(count)};
  std::string file;
  for (std::size_t number = 0; number < count; ++number) {
    const std::size_t top = random.below(kHeight - kSide);
    const std::size_t left = random.below(kWidth - kSide);
    const std::size_t side = number % 10 == 0 ? 0 : kSide;
    const std::size_t channel = random.below(2);
    const auto edge = [](std::string_view name, std::size_t place, std::size_t extent) {
      return keyed(fmt::format("image/object/bbox/{}", name),
                   float_list({static_cast<float>(place) / static_cast<float>(extent)}));
    };
    file += framed(keyed("image/encoded", bytes_list({picture(top, left, side, channel)})) +
                   edge("ymin", top, kHeight) + edge("xmin", left, kWidth) +
                   edge("ymax", top + side, kHeight) + edge("xmax", left + side, kWidth) +
                   keyed("image/object/class/label", int_list({channel == 0 ? 1 : 2})));
  }
  return file;
}

class Detectors : public JobTest {
 protected:
  Detectors() {
    write_file(path("job.toml"), kJob);
    write_file(path("train.tfrecord"), records(180));
    write_file(path("eval.tfrecord"), records(40));
  }
};

TEST_F(Detectors, LearnToFindAndDrawTheirObjects) {
  run(kTrain + "--workers 2 --ps 2");
  EXPECT_THAT(result().eval, Contains(testing::Pair("map50", testing::Gt(0.9))));

  write_file(path("new.png"), picture(8, 24, kSide, 1));
  const Value line =
      parse_json(run("holdfast predict out --data new.png --draw drawn").output(), "");
  const Value& best = line.at("objects").items.at(0);
  EXPECT_EQ(best.at("class").text, "green \"dark\"");
  EXPECT_NEAR(best.at("ymin").number, 0.25, 0.08);
  EXPECT_NEAR(best.at("xmin").number, 0.5, 0.08);
  EXPECT_NEAR(best.at("ymax").number, 0.625, 0.08);
  EXPECT_NEAR(best.at("xmax").number, 0.75, 0.08);

  const Pixels drawn = decode_png(read_file(path("drawn/record-000001.png")));
  ASSERT_EQ(drawn.samples.size(), kHeight * kWidth * 3);
  const auto blue_at = [&](std::size_t y, std::size_t x) {
    return drawn.samples[(((y * kWidth) + x) * 3) + 2];
  };
  EXPECT_EQ(blue_at(14, std::lround(best.at("xmin").number * kWidth)), 200);
  EXPECT_EQ(blue_at(14, 30), 40);

  const std::string strict =
      "--set model.layers.objects.min_score=0 --set model.layers.objects.max_boxes=2";
  EXPECT_EQ(parse_json(run("holdfast predict out --data new.png " + strict).output(), "")
                .at("objects")
                .items.size(),
            2);
  run(kTrain + "--set train.max_steps=201 " + strict);

  EXPECT_THAT(refusal_of("holdfast predict out --data new.png --draw job.toml"),
              HasSubstr("--draw job.toml"));
}

TEST_F(Detectors, OutliveAWorkerAndAServerAmongMany) {
  Process& job = start(kTrainForever + "--workers 9 --ps 3");
  await_training(9);
  for (const char* victim : {"worker 6", "ps 1"}) disturb(victim, SIGKILL);
  stop({&job});
  expect_calm_weights_on_resuming("--ps 1");
}

}  // namespace
}  // namespace holdfast::detector_test
