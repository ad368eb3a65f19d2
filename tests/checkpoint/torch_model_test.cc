#include <gmock/gmock.h>

#include <cstring>
#include <limits>
#include <map>

#include "checkpoint/exporter.h"
#include "checkpoint/initial_checkpoint.h"
#include "checkpoint/shard_file.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/local_store.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast::torch_model_test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr std::string_view kJob = R"({
  "data": {"train": {"x": "/x"}},
  "features": {"x": {"type": "number", "shape": [4]}},
  "model": {"layers": [{"type": "dense", "input": "x", "units": 4}],
            "loss": {"type": "mean_squared_error", "target": "x"}}
})";

constexpr std::size_t kFlat = 64;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

const std::map<std::string, std::size_t> kWidths{{"BOOL", 1}, {"U8", 1},   {"I8", 1},  {"I16", 2},
                                                 {"F16", 2},  {"BF16", 2}, {"I32", 4}, {"F32", 4},
                                                 {"I64", 8},  {"F64", 8}};

/// Tied weights, a count, and frozen tensors: three elements of each dtype, and an empty one.
class TorchModel : public testing::Test {
 protected:
  TorchModel() {
    layout_ = {.tensors = {{.name = "embed",
                            .shape = {5, 7},
                            .torch_group = 0,
                            .aliases = {"head", "tail"}},
                           {.name = "empty", .shape = {3, 0}, .offset = 48, .torch_group = 0},
                           {.name = "count",
                            .offset = 48,
                            .is_statistic = true,
                            .dtype = "I64",
                            .aliases = {"count2"}}},
               .size = kFlat,
               .torch_groups = {{.type = TorchGroup::Type::adagrad,
                                 .maximize = true,
                                 .initial_accumulator_value = 0.25}}};
    whole_.resize(kFlat);
    whole_[48] = 70'000;
    for (const auto& [dtype, width] : kWidths) {
      const std::size_t offset = whole_.size();
      layout_.frozen.push_back({.name = dtype,
                                .shape = {3},
                                .offset = offset,
                                .dtype = dtype,
                                .aliases = {dtype + "-too"}});
      whole_.resize(offset + (((3 * width) + 3) / 4));
      const std::string bytes = frozen_bytes(dtype);
      std::memcpy(&whole_[offset], bytes.data(), bytes.size());
    }
    layout_.frozen.push_back(
        {.name = "nothing", .shape = {0}, .offset = whole_.size(), .dtype = "U8"});
    layout_.frozen_size = whole_.size() - kFlat;
    recipe_.model.has_initial_checkpoint = true;
  }

  /// As floats they are not finite, and no two dtypes have the same.
  static std::string frozen_bytes(const std::string& dtype) {
    std::string bytes(3 * kWidths.at(dtype), '\xFF');
    bytes.replace(0, 2, dtype, 0, 2);
    return bytes;
  }

  void export_step_0() {
    write_initial_checkpoint(store_, recipe_, whole_);
    std::atomic<std::uint64_t> rows = 0;
    export_checkpoint(store_, kExportFolder, recipe_.model, 0, rows);
  }

  void expect_whole_export() {
    const std::string file = store_.read_text(kWeightsFile).value();
    SavedWeights saved = SavedWeights::of_export(store_, kExportFolder, layout_);
    const auto bytes_of = [&](const std::string& name, std::size_t count) {
      return file.substr(saved.tensors().at(name).offset, count);
    };
    for (const auto& [name, tensor] : saved.tensors()) {
      EXPECT_EQ(tensor.offset % (tensor.type == "U64" ? 8 : kWidths.at(tensor.type)), 0) << name;
    }
    for (const auto& [dtype, width] : kWidths) {
      EXPECT_EQ(saved.tensors().at(dtype).type, dtype);
      EXPECT_EQ(bytes_of(dtype, 3 * width), frozen_bytes(dtype));
      EXPECT_EQ(bytes_of(dtype + "-too", 3 * width), frozen_bytes(dtype));
    }
    EXPECT_EQ(bytes_of("head", 140), bytes_of("embed", 140));
    EXPECT_EQ(bytes_of("tail", 140), bytes_of("embed", 140));
    EXPECT_EQ(bytes_of("count2", 8), std::string("\x70\x11\x01\0\0\0\0\0", 8));
    EXPECT_TRUE(same_bytes(saved.read_dense(layout_), whole_));
    EXPECT_EQ(SavedWeights::of_file(store_, std::string(kWeightsFile)).tensors().size(),
              saved.tensors().size());
  }

  ScratchFolder folder_;
  LocalStore store_{folder_.path()};
  Recipe recipe_{.job = job_from_json(kJob, "the test")};
  ParameterLayout& layout_ = recipe_.model.layout;
  std::vector<float> whole_ = random_floats(35, 1);
};

TEST_F(TorchModel, StartsFromItsOwnWeightsWithFreshState) {
  write_initial_checkpoint(store_, recipe_, whole_);
  const Manifest manifest = read_manifest(store_, 0);
  EXPECT_TRUE(same_bytes(SavedWeights::of_checkpoint(store_, manifest, layout_).read_dense(layout_),
                         whole_));
  ASSERT_EQ(manifest.shards.at(0).digests.size(), 2);
  std::vector<float> weights(48);
  std::vector<float> sums(48);
  read_range(store_, manifest, {.count = 48}, weights, sums);
  EXPECT_THAT(sums, Each(0.25));
}

TEST_F(TorchModel, IsExportedAndReadBack) {
  export_step_0();
  expect_whole_export();
}

TEST_F(TorchModel, IsExportedFromShardsThatCutItsTensors) {
  write_initial_checkpoint(store_, recipe_, whole_);
  const std::span<const float> flat(whole_.data(), kFlat);
  export_weights(store_, kExportFolder, recipe_.model,
                 std::array{flat.first(16), flat.subspan(16, 32), flat.subspan(48)});
  expect_whole_export();
}

TEST_F(TorchModel, IsExportedWithATable) {
  layout_.tables.push_back({.name = "table", .width = 3});
  export_step_0();
  expect_whole_export();
}

TEST_F(TorchModel, OnlyItsFrozenTensorsMayBeInfinite) {
  export_step_0();
  whole_[3] = kInfinity;
  const auto names_it = HasSubstr("embed is not finite");
  EXPECT_THAT([&] { export_step_0(); }, ThrowsMessage<InputError>(names_it));
  const std::array flat{std::span<const float>(whole_).first(kFlat)};
  const auto write_export = [&] { export_weights(store_, kExportFolder, recipe_.model, flat); };
  EXPECT_THAT(write_export, ThrowsMessage<Error>(names_it));

  whole_[3] = 0;
  layout_.torch_groups.clear();
  EXPECT_THAT(write_export, ThrowsMessage<Error>(HasSubstr("F32 is not finite")));
}

TEST_F(TorchModel, ADtypeThatCannotBeExportedIsRefusedAtTheStart) {
  layout_.frozen.back().dtype = "C64";
  EXPECT_THAT([&] { write_initial_checkpoint(store_, recipe_, whole_); },
              ThrowsMessage<InputError>(HasSubstr("nothing: an export cannot hold the dtype C64")));
}

TEST_F(TorchModel, ItsManifestKeepsGroupsDtypesAliasesAndIdleSteps) {
  write_manifest(store_, {.recipe = recipe_, .progress = {.step = 9, .idle_steps = {4, 0, 1}}});
  const Manifest manifest = read_manifest(store_, 9);
  EXPECT_THAT(manifest.progress.idle_steps, ElementsAre(4, 0, 1));
  const ParameterLayout& stored = manifest.recipe.model.layout;
  EXPECT_EQ(stored.torch_groups, layout_.torch_groups);
  EXPECT_EQ(stored.tensors.at(0).torch_group, 0);
  EXPECT_THAT(stored.tensors.at(0).aliases, ElementsAre("head", "tail"));
  EXPECT_EQ(stored.tensors.at(2).torch_group, std::nullopt);
  EXPECT_EQ(stored.tensors.at(2).dtype, "I64");
  require_same_model(manifest.recipe.model, recipe_.model);
}

TEST_F(TorchModel, OtherManifestsHaveNoneOfItsKeys) {
  layout_ = {.tensors = {{.name = "kernel", .shape = {16}}}, .size = 16};
  write_manifest(store_, {.recipe = recipe_});
  const std::string text = store_.read_text(checkpoint_file(0, kManifestName)).value();
  for (const char* key : {"torch_group", "dtype", "aliases", "idle_steps"}) {
    EXPECT_THAT(text, Not(HasSubstr(key)));
  }
}

TEST_F(TorchModel, AChangedDtypeAliasOrOptimizerIsNamed) {
  const ModelDescription saved = recipe_.model;
  const auto expect_refusal = [&](const std::string& words) {
    EXPECT_THAT([&] { require_same_model(saved, recipe_.model); },
                ThrowsMessage<InputError>(HasSubstr(words)));
    recipe_.model = saved;
  };
  layout_.frozen.back().dtype = "I8";
  expect_refusal("frozen tensor nothing of shape [0] and dtype I8 where it had");
  layout_.tensors[0].aliases.pop_back();
  expect_refusal(
      "(tied to head) where it had the tensor embed of shape [5, 7] (tied to head, tail)");
  layout_.torch_groups[0].type = TorchGroup::Type::adam;
  expect_refusal("the optimizer of embed has another type");
}

}  // namespace
}  // namespace holdfast::torch_model_test
