#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "tests/support/files.h"

namespace holdfast::blocks_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kJob = R"([data]
train = "x.csv"
[features]
x = { type = "number", shape = [4] }
[model]
layers = [
  { type = "stage", name = "body", input = "x", units = 4, frozen = true },
  { type = "residual", name = "more", repeat = 2, count_from = 1, units = 4, activation = "tanh" },
  { type = "add", name = "end", input = ["body", "more"] },
]
loss = [{ type = "mean_squared_error", target = "x" },
        { type = "mean_squared_error", input = "more", target = "x", weight = 0.5 }]
[model.blocks.residual]
defaults = { activation = "relu" }
layers = [
  { type = "dense", name = "inner", units = "$units", activation = "$activation" },
  { type = "add", input = ["inner", "$input"] },
]
[model.blocks.stage]
layers = [{ type = "residual", name = "first", units = "$units" }]
)";

Job load(const std::vector<std::string>& settings = {}) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", kJob);
  return load_job(folder / "job.toml", settings);
}

TEST(Blocks, BecomeLayersUnderTheNamesOfTheirUses) {
  const Job job = load();
  std::vector<std::string> layers;
  for (const LayerSpec& layer : job.model.layers) {
    layers.push_back(fmt::format("{}({}){}", layer.name, fmt::join(layer.inputs, ", "),
                                 layer.frozen ? " frozen" : ""));
  }
  EXPECT_THAT(
      layers,
      ElementsAre("body.first.inner(x) frozen", "body.first.add_1(body.first.inner, x) frozen",
                  "more.1.inner(body.first.add_1)", "more.1.add_1(more.1.inner, body.first.add_1)",
                  "more.2.inner(more.1.add_1)", "more.2.add_1(more.2.inner, more.1.add_1)",
                  "end(body.first.add_1, more.2.add_1)"));
  EXPECT_EQ(std::get<DenseSpec>(job.model.layers[0].kind).activation, Activation::relu);
  EXPECT_EQ(std::get<DenseSpec>(job.model.layers[2].kind).activation, Activation::tanh);
  EXPECT_EQ(job.model.other_losses.at(0).input, "more.2.add_1");
  EXPECT_EQ(job.model.other_losses.at(0).factor, 0.5);
  EXPECT_EQ(to_json(job_from_json(to_json(job), "its JSON")), to_json(job));
}

TEST(Blocks, TakeSettingsForAUseOrForAll) {
  const Job job = load({"model.layers.more.repeat=3", "model.layers.body.frozen=false",
                        "model.blocks.residual.layers.inner.use_bias=false"});
  EXPECT_EQ(job.model.layers.size(), 9);
  EXPECT_FALSE(job.model.layers[0].frozen);
  EXPECT_FALSE(std::get<DenseSpec>(job.model.layers[4].kind).use_bias);
}

TEST(Blocks, AreRefusedWithTheKeyAtFault) {
  for (const auto& [setting, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"model.layers.more.unit=3", "unknown key model.layers.more.unit; the nearest is units"},
           {"model.layers.more.units=0", "model.layers.more.1.inner.units must be"},
           {"model.blocks.residual.layers.inner.units=$width", "needs the key width"},
           {"model.blocks.stage.layers.first.type=stage", "contains itself"},
           {"model.blocks.dense.layers=[{type=flatten}]", "has the name of a type of layer"},
           {"model.blocks.empty.layers=[]", "needs a list of layers"},
           {"model.layers.more.repeat=9000", "more than 10,000 layers"},
           {"model.loss=[]", "model.loss is empty"}}) {
    EXPECT_THAT([given = setting] { load({given}); },
                ThrowsMessage<InputError>(HasSubstr(complaint)));
  }
}

}  // namespace
}  // namespace holdfast::blocks_test
