#include <fmt/core.h>

#include <cmath>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "core/params/initializers.h"
#include "include/holdfast/holdfast.h"
#include "model/layers/custom_check.h"
#include "model/model.h"
#include "tests/support/job_test.h"

namespace holdfast::layer_test {
namespace {

const std::string kProduct = R"(type = "custom", class = "product", )";
const std::string kSquares = R"(type = "custom", class = "squares")";

/// With options beside its two units.
std::string product(std::string_view options = "") {
  return fmt::format("{}options = {{ units = 2{} }}", kProduct, options);
}
std::string faulty(std::string_view fault) { return product(fmt::format(", fault = '{}'", fault)); }

/// A dense layer "first", and then the layer "own".
Job job_of(const std::string& layer, const std::string& loss = kSquares,
           const std::string& target = "y") {
  const ScratchFolder folder;
  write_file(folder / "job.toml", fmt::format(R"(
data.train = "train.csv"
features.x = {{ type = "number", shape = [3] }}
features.y = {{ type = "number", shape = [2] }}
features.w = {{ type = "number" }}
model.layers = [{{ type = "dense", name = "first", input = "x", units = 3 }}, {{ name = "own", {} }}]
model.loss = {{ {}, target = "{}", weight = "w" }}
train = {{ batch_size = 4, slices = 2, epochs = 1 }}
)",
                                              layer, loss, target));
  return load_job(folder / "job.toml");
}

/// The gradient of one slice, and then its loss.
std::vector<float> differentiate(const Job& job, std::uint64_t noise = 1) {
  const ParameterLayout layout = describe_model(job).layout;
  std::vector<float> weights(layout.whole_size());
  initialize_parameters(layout, RandomKey(1), 0, weights);
  const std::map<std::string, std::vector<float>> values = {
      {"x", {1, -2, 3, 0.5, 0, -1}}, {"y", {1, 0, -1, 2}}, {"w", {0.5, 3}}};
  Batch batch{.size = 2};
  for (const FeatureSpec& feature : job.features)
    batch.columns.push_back({values.at(feature.name)});
  const auto model = make_trainable(job, {weights.begin() + layout.size, weights.end()});
  std::vector<float> gradient(layout.size, 99);
  // Nothing of the first pass may show in the second.
  model->compute(batch, RandomKey(99), weights, {}, gradient);
  const SliceLoss loss = model->compute(batch, RandomKey(noise), weights, {}, gradient);
  gradient.push_back(static_cast<float>(loss.loss));
  return gradient;
}

std::string refusal(const Job& job) {
  try {
    differentiate(job);
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

auto is_like(const std::string& layer) {
  return testing::Pointwise(testing::FloatNear(1e-4F),
                            differentiate(job_of(layer, "type = 'mean_squared_error'")));
}

TEST(CustomLayer, ALayerAndALossComputeWhatTheirBuiltInTwinsDo) {
  const std::string dense = "type = 'dense', units = 2, use_bias = false";
  EXPECT_THAT(differentiate(job_of(product())), is_like(dense));
  EXPECT_THAT(differentiate(job_of(faulty("thawed") + ", frozen = true")),
              is_like(dense + ", frozen = true"));
  EXPECT_THAT(refusal(job_of(faulty("thawed"))), HasSubstr("it is not frozen"));
}

TEST(CustomLayer, ItsNoiseDependsOnTheSliceAlone) {
  const Job job = job_of(product(", noise = 1"));
  EXPECT_EQ(differentiate(job, 1), differentiate(job, 1));
  EXPECT_NE(differentiate(job, 1), differentiate(job, 2));
}

TEST(CustomLayer, RandomNumbersHaveTheirMoments) {
  constexpr int kCount = 100'000;
  const api::Random random(5);
  double uniform = 0;
  double normal = 0;
  double squares = 0;
  for (int i = 0; i < kCount; ++i) {
    uniform += random.uniform(i);
    normal += random.normal(i);
    squares += std::pow(random.normal(i), 2);
  }
  EXPECT_NEAR(uniform / kCount, 0.5, 0.005);
  EXPECT_NEAR(normal / kCount, 0, 0.015);
  EXPECT_NEAR(squares / kCount, 1, 0.02);
}

TEST(CustomLayer, MistakesNameTheLayerAndItsClass) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {product(", nois = 1"), R"(there is no option "nois"; the nearest is "noise")"},
      {kProduct + "options.unit = 2",
       R"(it needs the option "units"; the nearest that is given is "unit")"},
      {kProduct + "options.units = 2.5", "options.units must be a whole number, not 2.5"},
      {product(", noise = 'loud'"), R"(options.noise must be a number, not the text "loud")"},
      {product(", fault = 3"), "options.fault must be text in quotes, not 3"},
      {kProduct + "options.units = -1",
       "its output needs one or more axes, each of at least 1, and has the shape [-1]"},
      {faulty("no shape"), "its constructor must call set_output_shape"},
      {faulty("twice"), R"(the tensor "kernel" is added twice)"},
      {faulty("dotted"), R"(the tensor "a.b" needs a name of letters, digits and underscores)"},
      {faulty("random bias"),
       R"(the tensor "bias" starts at random, so it needs two or more axes)"},
      {faulty("odd throw"), "it threw something that is not a std::exception"},
      {faulty("forward"), "no way forward"},
      {faulty("backward"), "no way back"}};
  for (const auto& [layer, complaint] : cases) {
    EXPECT_EQ(refusal(job_of(layer)), R"(layer "own" of class "product": )" + complaint);
  }
  EXPECT_THAT(refusal(job_of("type = 'custom', class = 'prodcut'")),
              HasSubstr(R"(no such layer; the nearest is "product")"));
  EXPECT_THAT(refusal(job_of(kProduct + "options.units = 9_000_000_000_000_000_000")),
              HasSubstr("is too large"));
}

TEST(CustomLoss, MistakesNameItsClass) {
  EXPECT_EQ(refusal(job_of(product(), "type = 'custom', class = 'square'")),
            R"(model.loss of class "square": this program registers no such loss; )"
            R"(the nearest is "squares")");
  EXPECT_THAT(refusal(job_of(product(), kSquares + ", options.halved = 1")),
              StartsWith(R"(model.loss of class "squares": options.halved must be)"));
  EXPECT_THAT(refusal(job_of(product(), kSquares, "first")), HasSubstr("would get no gradient"));
}

TEST(GradientCheck, PassesRightGradientsAndNamesWrongOnes) {
  const auto faults = [](const std::string& layer, const std::string& loss = kSquares) {
    std::vector<std::string> found;
    for (const GradientFinding& finding : check_custom_gradients(job_of(layer, loss))) {
      found.push_back(finding.fault);
    }
    return found;
  };
  EXPECT_THAT(faults(product(", noise = 1") + ", input = ['first', 'x']"), ElementsAre("", ""));
  EXPECT_THAT(faults(faulty("kernel") + ", frozen = true"),
              ElementsAre(HasSubstr("of own.kernel is"), ""));
  EXPECT_THAT(faults(faulty("input")), ElementsAre(HasSubstr("of layer \"first\" is 0,"), ""));
  EXPECT_THAT(faults(faulty("state")), ElementsAre(HasSubstr("when a pass is repeated"), ""));
  EXPECT_THAT(faults(product(), kSquares + ", options.halved = true"),
              ElementsAre("", HasSubstr("of layer \"own\" is")));
}

class CustomJob : public JobTest {
 protected:
  /// The toy job, with its last layer replaced.
  static std::string train_with(const std::string& options) {
    return fmt::format(
        "'{}' train job.toml --model-dir out --workers 2 --set train.max_steps=5 "
        "--set 'model.layers.logits={{type=custom,class=product,options={{{}}}}}' ",
        HOLDFAST_SAMPLES, options);
  }
};

TEST_F(CustomJob, AnExceptionInTrainingIsTheJobsLastWord) {
  const std::string cause = R"(layer "logits" of class "product": no way back)";
  EXPECT_THAT(run(train_with("units=4,fault=backward"), 2).errors(), HasSubstr(cause));
  EXPECT_THAT(read_file(path("out/result.json")), HasSubstr("no way back"));
}

TEST_F(CustomJob, AnOutputThatIsNoScoreForEachClassPredictsNoClass) {
  run(train_with("units=9") + "--set model.loss.type=custom --set model.loss.class=squares " +
      "--set 'model.metrics=[]' --set model.outputs=logits");
  const Process& predict =
      run(fmt::format("'{}' predict out --data image=eval-images.idx", HOLDFAST_SAMPLES));
  EXPECT_THAT(predict.output(), AllOf(HasSubstr("\"logits\""), Not(HasSubstr("\"class\""))));
}

}  // namespace
}  // namespace holdfast::layer_test
