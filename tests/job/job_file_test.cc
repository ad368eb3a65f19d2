#include "core/job/job_file.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/job/features.h"
#include "tests/support/files.h"

namespace holdfast::job_file_test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Settings = std::vector<std::string>;

constexpr std::string_view kJob = R"([data]
train = { image = "images.idx", label = "../labels.idx" }
[features]
label = { type = "class", count = 4 }
image = { type = "number", shape = [8, 8] }
[model]
layers = [
  { type = "flatten" },
  { type = "dense", units = 16 },
  { type = "dropout", name = "drop", rate = 0.2 },
  { type = "dense", units = 4 },
]
loss = { type = "softmax_cross_entropy", target = "label" }
)";

std::string edited(std::string_view from, std::string_view to) {
  std::string text(kJob);
  return text.replace(text.find(from), from.size(), to);
}

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

class JobFile : public testing::Test {
 public:
  Job load(const Settings& settings = {}, std::string_view text = kJob) const {
    write_file(folder / "job.toml", text);
    return load_job(folder / "job.toml", settings);
  }
  std::string refusal(const Settings& settings, std::string_view text = kJob) const {
    return error_of([&] { load(settings, text); });
  }
  std::string resuming(const Settings& settings) const {
    const Job wanted = load(settings);
    return error_of([&] { require_resumable(load(), wanted); });
  }

  ScratchFolder folder;
};

TEST_F(JobFile, FillsInDefaults) {
  const Job job = load();
  EXPECT_EQ(job.features[0].name, "image");
  EXPECT_THAT(job.model.layers[0].inputs, ElementsAre("image"));
  EXPECT_THAT(job.model.layers[1].inputs, ElementsAre("flatten_1"));
  EXPECT_THAT(job.model.layers[2].inputs, ElementsAre("dense_1"));
  EXPECT_EQ(job.model.loss.input, "dense_2");
  EXPECT_THAT(job.model.outputs, ElementsAre("dense_2"));
  EXPECT_EQ(job.train.epochs, 1);
}

TEST_F(JobFile, WhatTheMasterChoosesStaysOpenInAStoredJob) {
  const Job open = job_from_json(to_json(load()), "stored");
  EXPECT_EQ(open.checkpoint.every_seconds, std::nullopt);
  EXPECT_EQ(open.cluster.ps_copies, 0);
  const Job set = job_from_json(
      to_json(load({"checkpoint.every_seconds=60", "cluster.ps_copies=1"})), "stored");
  EXPECT_EQ(set.checkpoint.every_seconds, 60);
  EXPECT_EQ(set.cluster.ps_copies, 1);
}

TEST_F(JobFile, DefaultsFollowOtherKeys) {
  EXPECT_EQ(load({"train.max_steps=5"}).train.epochs, std::nullopt);
  EXPECT_EQ(load({"checkpoint.every_steps=5"}).checkpoint.every_seconds, std::nullopt);
  EXPECT_EQ(load({"checkpoint={every_steps=5, every_seconds=2}"}).checkpoint.every_seconds, 2);
  EXPECT_EQ(load({"optimizer.type=sgd"}).optimizer.learning_rate.initial, 0.01);
  EXPECT_EQ(load({"optimizer.type=adamw"}).optimizer.weight_decay, 0.004);
  EXPECT_EQ(load({"optimizer.type=adam"}).optimizer.weight_decay, 0);
  for (const auto& [batch, slices] :
       {std::pair{1, 1}, {2, 2}, {255, 2}, {256, 4}, {1023, 8}, {1024, 16}, {100'000, 16}}) {
    EXPECT_EQ(load({fmt::format("train.batch_size={}", batch)}).train.slices, slices) << batch;
  }
}

TEST_F(JobFile, DefaultNamesAvoidGivenOnes) {
  const Job job = load({}, edited(R"("drop",)", R"("dense_1",)"));
  EXPECT_EQ(job.model.layers[1].name, "dense_2");
  EXPECT_EQ(job.model.layers[3].name, "dense_3");
}

TEST_F(JobFile, PathsStartWhereTheyWereWritten) {
  const Job job = load({"data.train.image=my data/7"});
  EXPECT_EQ(job.data.train.by_feature.at("image"), fs::current_path() / "my data/7");
  EXPECT_EQ(job.data.train.by_feature.at("label"), folder.path().parent_path() / "labels.idx");

  fs::create_directories(folder / "real/jobs");
  fs::create_directory_symlink(folder / "real/jobs", folder / "link");
  write_file(folder / "link/job.toml", kJob);
  EXPECT_EQ(load_job(folder / "link/job.toml").data.train.by_feature.at("label"),
            fs::canonical(folder / "real") / "labels.idx");
}

TEST_F(JobFile, SetReadsAValueAsItsKeysType) {
  const Job job =
      load({"model.layers.dense_1.units=1e2", "model.layers.dense_1.activation=swish",
            "model.layers.drop.name=0.5", "model.layers.0.5.rate=.25",
            "model.metrics=[accuracy, 'mse']", "model.outputs=0.5", "data.shuffle=False",
            "optimizer.learning_rate=0.5", "optimizer.learning_rate.warmup_steps=1_000"});
  EXPECT_EQ(std::get<DenseSpec>(job.model.layers[1].kind).units, 100);
  EXPECT_EQ(std::get<DenseSpec>(job.model.layers[1].kind).activation, Activation::silu);
  EXPECT_EQ(std::get<DropoutSpec>(job.model.layers[2].kind).rate, 0.25);
  EXPECT_THAT(job.model.metrics, ElementsAre(Metric::accuracy, Metric::mse));
  EXPECT_THAT(job.model.outputs, ElementsAre("0.5"));
  EXPECT_FALSE(job.data.shuffle);
  EXPECT_EQ(load({"seed=18446744073709551557"}).seed, 18446744073709551557U);
  EXPECT_EQ(job.optimizer.learning_rate.initial, 0.5);
  EXPECT_EQ(job.optimizer.learning_rate.warmup_steps, 1000);
}

TEST_F(JobFile, SetTakesWholeLayers) {
  const Job job = load({"model.layers=[{type=flatten}, {type=add, input=[flatten_1, flatten_1]}]",
                        "model.layers.add_1={type=concat, input=[image, flatten_1]}"});
  ASSERT_EQ(job.model.layers.size(), 2);
  EXPECT_EQ(job.model.layers[1].name, "add_1");
  EXPECT_TRUE(std::holds_alternative<ConcatSpec>(job.model.layers[1].kind));
}

TEST_F(JobFile, NamesTheLineAndTheNearestKey) {
  const std::vector<std::array<std::string_view, 3>> cases = {
      {"units = 16", "unit = 16",
       "job.toml:9: unknown key model.layers.dense_1.unit; the nearest known key is "
       "model.layers.dense_1.units"},
      {"[model]", "[modle]", "job.toml:6: unknown key modle; the nearest known key is model"},
      {R"(type = "dropout")", R"(tpye = "dropout")", "unknown key model.layers.drop.tpye"},
      {R"(type = "dropout",)", "", "job.toml:10: model.layers.drop.type is missing"},
      {", units = 16", "", "job.toml:9: model.layers.dense_1.units is missing"},
      {"rate = 0.2", "units = 2", "drop.units does not apply to a layer of type dropout"},
      {"count = 4", R"(count = "4")", "job.toml:4: features.label.count must be a whole number"},
      {R"("drop")", "2024-01-02", "job.toml:10: no key takes a date"},
      {"[data]", "```toml\n[data]", "remove the Markdown fence"},
      {"count = 4", "count 4", "job.toml:4: not valid TOML"},
      {"images.idx", R"(C:\data\images.idx)", "write paths with /"},
      {R"("flatten")", "\u201Cflatten\u201D", "use straight quotes"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(refusal({}, edited(from, to)), HasSubstr(message));
  }
}

TEST_F(JobFile, RefusesWhatCannotBeMeant) {
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {"train.epocs=2", "--set train.epocs=2: unknown key train.epocs"},
      {"train.epochs", "expected KEY=VALUE"},
      {"train..epochs=1", "empty part"},
      {"train=3", "train must be a table, not 3"},
      {"train.epochs=", "train.epochs must be a whole number"},
      {"train.epochs=0", "not 0"},
      {"train.epochs=1.5", "not 1.5"},
      {"train.epochs=1,000", "train.epochs must be a whole number"},
      {"train.batch_size=4294967297", "not 4294967297"},
      {"train.slices=33", "cannot have more slices than examples"},
      {"train.max_staleness=1", R"(it needs train.mode = "async")"},
      {"seed=-1", "not -1"},
      {"seed=18446744073709551616", "seed must be a whole number"},
      {"optimizer.learning_rate=nan", "not nan"},
      {"optimizer.learning_rate=inf", "not inf"},
      {"optimizer.momentum=0.9", "does not apply to an optimizer of type adam"},
      {"optimizer={clip_norm=1, clip_value=1}", "together with clip_norm"},
      {"optimizer.learning_rate.alpha=0", "does not apply to a schedule of type constant"},
      {"optimizer.learning_rate.type=cosine", "optimizer.learning_rate.decay_steps is missing"},
      {"cluster.ps_copies=0", "from 1 to 2"},
      {"cluster.ps_copies=3", "from 1 to 2"},
      {"cluster.transport=udp", "one of auto, tcp"},
      {"optimizer.type=ADAM", R"(the nearest is "adam")"},
      {"cluster.encrypt=1", "must be true or false"},
      {"features.image.shape=[65536,65536,65536,65536]", "has more than"},
      {"features.image.shape.x=1", "set it whole"},
      {"features.label.count.x=1", "count is a single value"},
      {"data.train.imgae=x", "it is not a feature; the nearest is image"},
      {"data.eval.image=x", R"(data.eval has no file for the feature "label")"},
      {"data.encoding=ansi", "data.encoding must be a name from `iconv -l`"},
      {"data.encoding=utf-8//IGNORE", "data.encoding must be a name from `iconv -l`"},
      {"model.layers=[]", "model.layers is empty"},
      {"model.layers.dorp.rate=0", R"(the nearest is "drop")"},
      {"model.layers.drop.rate=1", "below 1"},
      {"model.layers.drop.type=dropuot", R"(the nearest is "dropout")"},
      {"model.layers.dense_1.activation=rleu", "activation cannot be \"rleu\""},
      {"model.layers.drop.name=dense_1", "same name as an earlier layer"},
      {"model.layers.drop.name=label", "same name as a feature"},
      {"model.layers.drop.name=a\x1b", "not \"a\\x1b\""},
      {"model.layers.drop.name=\xFF", "printable UTF-8"},
      {"model.layers.drop.input=dense_2", "not a feature or an earlier layer"},
      {"model.layers.drop.input=[image,dense_1]", "takes one input, not 2"},
      {"model.layers.drop={type=add}", "takes two or more inputs"},
      {"model.loss.target=lable", R"(the nearest is "label")"},
      {"model.loss.target=dense_1", "needs an input: one of image, label"},
      {"model.outputs=[image]", "which is not a layer"},
      {"model.metrics=[mse,mse]", "twice"},
  };
  for (const auto& [setting, message] : cases) {
    EXPECT_THAT(refusal({setting}), HasSubstr(message)) << setting;
  }
}

TEST_F(JobFile, NamesAPathThatIsNoJobFile) {
  EXPECT_THAT(error_of([&] { load_job(folder / "none"); }), HasSubstr("No such file"));
  EXPECT_THAT(error_of([&] { load_job(folder.path()); }), HasSubstr("is a folder"));
  EXPECT_THAT(refusal({}, std::string(8, '\0')), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(refusal({}, "seed = 1\n# caf\xE9\n"), HasSubstr("line 2: it is not valid UTF-8"));
  EXPECT_THAT(refusal({}, ""), HasSubstr("is empty"));
}

TEST_F(JobFile, ReadsFilesSavedOnWindows) {
  std::string crlf;
  for (const char letter : kJob) crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char letter : crlf) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  const std::string expected = to_json(load());
  for (const std::string& text : {crlf, "\xEF\xBB\xBF" + crlf, little, big}) {
    EXPECT_EQ(to_json(load({}, text)), expected);
  }
}

TEST_F(JobFile, DamagedFilesLoadOrAreRefused) {
  constexpr std::string_view kLetters = "[]{}\"'=,.#\n -019aez\\\xC3";
  RandomStream random(RandomKey(1));
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text(kJob);
    text[random.below(text.size())] = kLetters[random.below(kLetters.size())];
    const std::string message = refusal({}, text);
    if (message == "accepted") continue;
    ++refused;
    EXPECT_THAT(message, HasSubstr("job.toml")) << text;
  }
  EXPECT_GT(refused, 500);
}

TEST_F(JobFile, JsonKeepsEveryBit) {
  Job job = load({"data.train.image=/caf\xE9", "optimizer.type=rmsprop", "optimizer.momentum=0.5",
                  "optimizer.learning_rate={type=exponential, every_steps=9, factor=0.96}",
                  "train={mode=async, max_staleness=0, max_steps=3}", "checkpoint.every_steps=2"});
  job.seed = std::numeric_limits<std::uint64_t>::max();
  job.model.l2 = std::nextafter(0.1, 1.0);
  const Job copy = job_from_json(to_json(job), "manifest");
  EXPECT_EQ(to_json(copy), to_json(job));
  EXPECT_EQ(copy.seed, job.seed);
  EXPECT_EQ(copy.model.l2, job.model.l2);
  EXPECT_EQ(copy.data.train.by_feature.at("image"), "/caf\xE9");
  EXPECT_EQ(copy.optimizer.learning_rate.factor, 0.96);
  EXPECT_EQ(copy.train.max_staleness, 0);
  EXPECT_EQ(copy.train.epochs, std::nullopt);
  EXPECT_EQ(copy.checkpoint.every_seconds, std::nullopt);
  EXPECT_THAT(error_of([] { job_from_json("{", "manifest"); }),
              HasSubstr("manifest is not valid JSON"));
}

TEST_F(JobFile, ResumingMayChangeHowTrainingRuns) {
  EXPECT_EQ(resuming({"train={epochs=9, max_steps=7, slices=4, batch_size=8, threads=2}",
                      "optimizer.learning_rate={type=cosine, decay_steps=3}", "checkpoint.keep=1",
                      "cluster.ps_copies=2", "data.eval={image=a, label=b}", "data.train.image=c",
                      "model.metrics=accuracy", "model.outputs=drop", "data.encoding=latin-1"}),
            "accepted");
}

TEST_F(JobFile, ResumingNamesEachOtherChange) {
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {"seed=2", "seed was 0 and is now 2"},
      {"data.shuffle=false", "data.shuffle was true and is now false"},
      {"train.mode=async", R"(train.mode was "sync" and is now "async")"},
      {"features.image.shape=[64]", "features.image.shape was [8,8] and is now [64]"},
      {"model.layers.drop.rate=0.4", "model.layers.drop.rate was 0.2 and is now 0.4"},
      {"model.layers.drop.name=d", "model.layers was [flatten_1, dense_1, drop, dense_2] and"},
      {"cluster.compression=bf16", R"(cluster.compression was not set and is now "bf16")"},
      {"optimizer.clip_norm=1", "optimizer.clip_norm was not set and is now 1"},
      {"optimizer.type=sgd", R"(: optimizer.type was "adam" and is now "sgd". )"},
  };
  for (const auto& [setting, message] : cases) EXPECT_THAT(resuming({setting}), HasSubstr(message));
  EXPECT_THAT(resuming({"seed=2", "model.l2=1"}), HasSubstr("now 2; model.l2 was"));
}

constexpr std::string_view kIdJob = R"(data.train = "people.csv"
[features]
age = { type = "id", boundaries = [18, 65] }
ids = { type = "id", from = "C{1..3}", separator = "|", weights = ["w", "w", "v"], space = "all" }
both = { type = "id", cross = ["age", "job"], on_missing = "error" }
label = { type = "class", count = 2 }
[model]
layers = [
  { type = "embedding", name = "a", input = "ids", dim = 4, min_count = 2 },
  { type = "embedding", name = "b", input = "age", table = "a" },
  { type = "fm", name = "pairs", input = ["a", "b"] },
  { type = "linear", name = "wide", input = "both", optimizer = { type = "ftrl", l1 = 0.5 } },
  { type = "add", input = ["pairs", "wide"] },
]
loss = { type = "sigmoid_cross_entropy", target = "label" }
)";

TEST_F(JobFile, ReadsIdsAndTheirLayers) {
  const Job read = load({"model.layers.wide.optimizer.learning_rate=0.25", "checkpoint.max_chain=2",
                         "cluster.ps_memory_gb=0.5", "init.from=gs://models/monday",
                         "init.restore=weights", "init.earlier_steps=7"},
                        kIdJob);
  const Job job = job_from_json(to_json(read), "manifest");
  EXPECT_EQ(job.features[0].on_missing.action, OnMissing::Action::fill);
  EXPECT_EQ(job.features[1].on_missing.action, OnMissing::Action::error);
  EXPECT_EQ(field_count(job.features[1]), 1);
  EXPECT_EQ(field_count(job.features[2]), 3);
  EXPECT_THAT(std::get<IdFeature>(job.features[0].kind).boundaries, ElementsAre(18, 65));
  EXPECT_THAT(std::get<IdFeature>(job.features[2].kind).weights, ElementsAre("w", "w", "v"));
  EXPECT_EQ(std::get<EmbeddingSpec>(job.model.layers[0].kind).policy.min_count, 2);
  EXPECT_EQ(std::get<EmbeddingSpec>(job.model.layers[1].kind).dim, 4);
  EXPECT_EQ(job.model.layers[3].optimizer.value().l1, 0.5);
  EXPECT_EQ(job.model.layers[3].optimizer.value().learning_rate.initial, 0.25);
  EXPECT_EQ(job.checkpoint.max_chain, 2);
  EXPECT_EQ(job.cluster.ps_memory_gb, 0.5);
  EXPECT_EQ(job.init.from, "gs://models/monday");
  EXPECT_EQ(job.init.restore, InitSpec::Restore::weights);
  EXPECT_EQ(job.init.earlier_steps, 7);
  const Job saved = load({"model.layers.wide.optimizer.learning_rate=0.25"}, kIdJob);
  EXPECT_EQ(error_of([&] { require_resumable(saved, job); }), "accepted");
  EXPECT_THAT(
      error_of([&] { require_resumable(job, load({"model.layers.wide.optimizer.l1=1"}, kIdJob)); }),
      HasSubstr("model.layers.wide.optimizer.l1 was 0.5"));
}

Settings with_boxes(const std::string& keys) {
  return {"data.train=records", "model.layers.flatten_1.input=image",
          "features.boxes={type=boxes, " + keys + "}"};
}

TEST_F(JobFile, ReadsBoxes) {
  const Job named = load(with_boxes("names=[cat, dog]"));
  EXPECT_EQ(class_count(named.features[0]), 2);
  EXPECT_THAT(class_names(named.features[0]), ElementsAre("cat", "dog"));
  EXPECT_THAT(class_names(load(with_boxes("count=1")).features[0]), ElementsAre());

  const Job mapped = load(with_boxes("count=2, label_map=/old/map.pbtxt"));
  Job learnt = mapped;
  learnt.features[0].learnt = {.names = {"cat", "dog", "/m/01"}, .ids = {1, 7, 1}};
  learnt = job_from_json(to_json(learnt), "manifest");
  EXPECT_THAT(class_names(learnt.features[0]), ElementsAre("cat", "dog"));
  EXPECT_THAT(learnt.features[0].learnt.value().ids, ElementsAre(1, 7, 1));
  const Job moved = load(with_boxes("count=2, label_map=/new/map.pbtxt"));
  EXPECT_EQ(error_of([&] { require_resumable(learnt, moved); }), "accepted");
}

TEST_F(JobFile, RefusesBoxesThatCannotBeMeant) {
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {"from=objects", "needs count"},
      {"label_map=map", "needs count"},
      {"count=2001", "2,000"},
      {"label_map=map, names=[a]", "cannot be used together with label_map"},
      {"count=3, names=[a, b]", "has count = 3, but 2 names"},
      {"names=[a, a]", "twice"},
      {"count=1, from=[a, b]", "names several keys"},
      {"count=1, on_missing=skip", "does not apply to boxes"},
      {"count=2, learnt={names=[a], ids=[1]}", "for each class"},
      {"count=2, learnt={names=[a, b], ids=[1, 1]}", "for each class"},
      {"count=1, learnt={names=[a, b], ids=[1, 2]}", "for each class"},
  };
  for (const auto& [keys, complaint] : cases) {
    EXPECT_THAT(refusal(with_boxes(keys)), HasSubstr(complaint));
  }
  Settings windowed = with_boxes("count=1");
  windowed.emplace_back("data.window.length=2");
  EXPECT_THAT(refusal(windowed), HasSubstr("features.boxes is boxes, and data.window takes only"));
}

TEST_F(JobFile, WritesNoKeyOfTablesOrInitUnlessItIsUsed) {
  EXPECT_THAT(to_json(load()), Not(testing::ContainsRegex(R"("init"|max_chain|ps_memory)")));
  EXPECT_EQ(load({}, std::string(kJob) + "[init]\nfrom = 'monday'").init.from, folder / "monday");
}

TEST_F(JobFile, RefusesIdsAndTablesThatCannotBeMeant) {
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {"features.age.boundaries=[1,1]", "must rise"},
      {"features.age.on_missing=0", "an absent value gives no id"},
      {"features.both.cross=age", "needs two or more"},
      {"features.both.cross=[age,age]", "twice"},
      {"features.both.cross=[age,ids]", R"("ids", which has 3 fields)"},
      {"features.both.cross=[age,both]", "which is a cross"},
      {"features.both.from=x", "together with from"},
      {"features.both.boundaries=1", "together with boundaries"},
      {"features.ids.weights=w", "names 1 key, but the feature has 3 fields"},
      {"features.label.separator=,", "does not apply to a feature of type class"},
      {"model.layers.a={type=embedding, input=ids}", "model.layers.a.dim is missing"},
      {"model.layers.a.input=[]", "takes one or more inputs"},
      {"model.layers.a.min_count=0", "from 1 to 1,073,741,824"},
      {"model.layers.a={type=embedding, input=ids, table=b}", "and there is none"},
      {"model.layers.b.table=wide", R"(not an earlier embedding layer; the nearest is "a")"},
      {"model.layers.b.dim=8", R"(the table of "a" has dim = 4)"},
      {"model.layers.b.min_count=2", "does not apply to a layer that uses another's table"},
      {"model.layers.b.optimizer.type=sgd", "does not apply to a layer that uses another's table"},
      {"model.layers.pairs.optimizer.type=sgd", "does not apply to a layer of type fm"},
      {"model.layers.a.optimizer.learning_rate=1", "model.layers.a.optimizer.type is missing"},
      {"model.layers.wide.optimizer.clip_norm=1", "does not apply to a layer's optimizer"},
      {"model.layers.wide.optimizer.epsilon=1", "does not apply to an optimizer of type ftrl"},
      {"optimizer={type=rowwise_adagrad, l1=1}", "of type rowwise_adagrad"},
      {"checkpoint.max_chain=0", "from 1 to 1,000"},
      {"cluster.ps_memory_gb=0", "above 0"},
      {"init.restore=some", "one of all, weights"},
  };
  for (const auto& [setting, message] : cases) {
    EXPECT_THAT(refusal({setting}, kIdJob), HasSubstr(message)) << setting;
  }
}

TEST(SharedJobs, MnistLoads) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  const Job job = load_job(shared_folder() / "jobs/mnist.toml");
  EXPECT_EQ(job.model.loss.input, "logits");
  EXPECT_EQ(job.train.slices, 4);
  EXPECT_TRUE(fs::exists(job.data.eval.by_feature.at("label")));
}

}  // namespace
}  // namespace holdfast::job_file_test
