// A model whose gradient is large enough to be pushed in pieces, and whose tensors span servers.

#include <fmt/core.h>

#include <csignal>

#include "core/storage/file_names.h"
#include "tests/formats/samples.h"
#include "tests/support/job_test.h"

namespace holdfast::autoencoder_test {
namespace {

constexpr std::string_view kJob = R"(
[data]
train = "images"
[features]
image = { type = "image", height = 40, width = 40, resize = "stretch", divide_by = 255 }
[model]
layers = [
  { type = "flatten", name = "pixels", input = "image" },
  { type = "dense", name = "in", units = 256, activation = "relu" },
  { type = "dense", name = "encoding", units = 8 },
  { type = "dense", units = 256, activation = "relu" },
  { type = "dense", units = 4800, activation = "sigmoid" },
]
loss = { type = "mean_squared_error", target = "pixels" }
outputs = ["encoding"]
[train]
batch_size = 128
slices = 3
)";

class Autoencoder : public JobTest {
 protected:
  Autoencoder() {
    write_file(path("job.toml"), kJob);
    std::filesystem::create_directory(path("images"));
    for (std::uint8_t i = 0; i < 128; ++i) {
      write_file(path(fmt::format("images/{}.png", i)),
                 png_bytes(plain_picture(4, 4, {i, static_cast<std::uint8_t>(255 - i), 9})));
    }
  }
};

TEST_F(Autoencoder, EndsAfterOneStepOnExactlyOneBatch) {
  run(kTrain + "--workers 2 --ps 3");
  EXPECT_EQ(result().steps, 1);
  EXPECT_EQ(result().examples, 128);
}

TEST_F(Autoencoder, HasTheSameBytesOverTcpAfterAKilledWorkerAndServer) {
  Process& job = start(kTrainForever + "--workers 2 --ps 3 --set cluster.transport=tcp");
  await_training(2);
  disturb("worker 1", SIGKILL);
  disturb("ps 1", SIGKILL);
  stop({&job});
  expect_calm_weights_on_resuming();
}

TEST_F(Autoencoder, ReachesANewcomerOverMpiStepByStep) {
  Process& job = start("mpirun -np 2 " + kTrainForever + "--ps 0 --set cluster.transport=mpi");
  await_training(2);
  disturb("worker 1", SIGKILL);
  await_training(2);
  disturb("worker 0", SIGKILL);
  stop({&job});
  EXPECT_EQ(recovery_of("worker 0").steps_replayed, 0);
  EXPECT_THAT(
      read_file(path("out/events.jsonl")),
      AllOf(Not(HasSubstr(R"("workers":2,"transport":"own")")), HasSubstr(R"("catching_up":1)")));
  expect_calm_weights_on_resuming();
}

TEST_F(Autoencoder, KeepsAFrozenLayerOffTheServers) {
  const std::string frozen = "--set model.layers.in.frozen=true ";
  run(kTrain + frozen + "--ps 1 --set train.max_steps=3");
  const auto size_of = [&](const char* name) { return std::filesystem::file_size(path(name)); };
  constexpr std::size_t kFrozenBytes = std::size_t{4801} * 256 * sizeof(float);
  EXPECT_EQ(size_of("out/checkpoints/frozen.bin"), kFrozenBytes + 8);
  EXPECT_GT(size_of("out/export/model.safetensors"), 2 * kFrozenBytes);
  EXPECT_LT(size_of("out/checkpoints/step-3/shard-0-view-1.bin"), 4 * kFrozenBytes);
  const std::string values = read_file(path("out/checkpoints/frozen.bin")).substr(0, kFrozenBytes);
  EXPECT_TRUE(read_file(path("out") / kWeightsFile).ends_with(values));
  expect_calm_weights_on_resuming(frozen);

  write_file(path("out/checkpoints/frozen.bin"), values + "12345678");
  EXPECT_THAT(refusal_of(kTrain + frozen + "--set train.max_steps=20"),
              HasSubstr("frozen.bin does not match its checksum"));
}

}  // namespace
}  // namespace holdfast::autoencoder_test
