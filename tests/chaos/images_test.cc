// A convolutional network, whose augmentation, moving statistics and frozen layer must all come out
// the same.

#include <csignal>

#include "tests/support/job_test.h"

namespace holdfast::images_test {
namespace {

constexpr std::string_view kJob = R"(seed = 5
[data]
train = { image = "train-images.idx", label = "train-labels.idx" }
eval = { image = "eval-images.idx", label = "eval-labels.idx" }
[features]
image = { type = "number", shape = [8, 8], divide_by = 255 }
label = { type = "class", count = 4 }
[model]
layers = [
  { type = "reshape", input = "image", shape = [8, 8, 1] },
  { type = "augment", translate = 0.1, zoom = 0.1, rotate = 10, brightness = 0.1, contrast = 0.1 },
  { type = "conv2d", name = "stem", filters = 8, kernel_size = 3, padding = "same" },
  { type = "conv2d", name = "fixed", filters = 16, kernel_size = 1, frozen = true },
  { type = "max_pool2d" },
  { type = "residual", name = "body", repeat = 2 },
  { type = "average_pool2d" },
  { type = "flatten" },
  { type = "dense", units = 4 },
]
loss = { type = "softmax_cross_entropy", target = "label" }
metrics = ["accuracy"]
[model.blocks.residual]
layers = [
  { type = "depthwise_conv2d", name = "spread", kernel_size = 3, padding = 1 },
  { type = "conv2d", name = "mix", filters = 16, kernel_size = 1, use_bias = false },
  { type = "batch_norm", name = "norm", momentum = 0.9 },
  { type = "add", name = "sum", input = ["norm", "$input"] },
  { type = "activation", name = "out", activation = "relu" },
]
[optimizer]
learning_rate = 0.003
[train]
batch_size = 30
slices = 4
max_steps = 200
[checkpoint]
every_steps = 25
)";

class Images : public JobTest {
 protected:
  Images() { write_file(path("job.toml"), kJob); }
};

TEST_F(Images, AreLearntAlikeByAnyCluster) {
  run(kTrain + "--workers 3 --ps 2");
  EXPECT_THAT(result().eval, Contains(testing::Pair("accuracy", testing::Gt(0.9))));
  expect_calm_weights();
}

TEST_F(Images, WarnOfFrozenLayersThatNothingFills) {
  EXPECT_THAT(run("holdfast check job.toml").errors(),
              HasSubstr("2 frozen tensors will keep their first values, such as fixed.kernel"));
}

TEST_F(Images, OutliveAWorkerAndAServer) {
  Process& job = start(kTrainForever + "--workers 2 --ps 2");
  await_training(2);
  for (const char* victim : {"worker 1", "ps 0"}) disturb(victim, SIGKILL);
  stop({&job});
  expect_calm_weights_on_resuming("--ps 1");
}

}  // namespace
}  // namespace holdfast::images_test
