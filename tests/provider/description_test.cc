#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checkpoint/manifest.h"
#include "core/job/job_file.h"
#include "model/metrics/metrics.h"
#include "model/provider/builtin_provider.h"

namespace holdfast::description_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Job job_with(const std::vector<std::string>& settings = {}) {
  return job_from_json(R"({
    "data": {"train": "/data"},
    "features": {"id": {"type": "id"}, "y": {"type": "number", "shape": [1]}},
    "model": {
      "layers": [{"type": "embedding", "name": "table", "input": "id", "dim": 3, "min_count": 2, "expire_after_steps": 9,
                  "optimizer": {"type": "ftrl", "learning_rate": 0.3, "l1": 0.01}},
                 {"type": "flatten"},
                 {"type": "dense", "name": "fixed", "units": 4, "frozen": true},
                 {"type": "batch_norm", "name": "norm"},
                 {"type": "dense", "name": "out", "units": 1}],
      "loss": {"type": "mean_squared_error", "target": "y"}
    }
  })",
                       "the job", settings);
}

ModelDescription describe(const Job& job) { return make_builtin_provider(job)->describe(); }

TEST(Description, IsStoredWithTheJob) {
  const Recipe recipe{.job = job_with(), .model = describe(job_with())};
  const Recipe stored = recipe_from_json(to_json(recipe), "the recipe");
  EXPECT_EQ(to_json(stored), to_json(recipe));

  const ParameterLayout& layout = stored.model.layout;
  EXPECT_EQ(layout.frozen.at(0).name, "fixed.kernel");
  EXPECT_EQ(layout.tensors.at(2).optimizer.value().learning_rate.type,
            ScheduleSpec::Type::inverse_time);
  EXPECT_EQ(layout.tables.at(0).optimizer.value().l1, 0.01);
  EXPECT_EQ(layout.tables.at(0).policy.min_count, 2);
  EXPECT_EQ(layout.tables.at(0).policy.expire_after_steps, 9);
}

TEST(Description, NamesTheTensorOrTableThatHasChanged) {
  const ModelDescription saved = describe(job_with());
  require_same_model(saved, saved);
  const auto refuses = [&](const ModelDescription& wanted, const std::string& words) {
    EXPECT_THAT([&] { require_same_model(saved, wanted); },
                ThrowsMessage<InputError>(HasSubstr(words)));
  };
  refuses(describe(job_with({"model.layers.fixed.units=5"})),
          "norm.gamma of shape [5] where it had the tensor norm.gamma of shape [4]");
  ModelDescription wanted = saved;
  wanted.layout.tables.clear();
  refuses(wanted, "no longer has the table table of width 3");
}

TEST(Description, KnowsWhichWayEachMetricIsBetter) {
  for (const char* error : {"loss", "log_loss", "mse", "mae", "rmse", "price_mae"})
    EXPECT_EQ(goal_of(error), Goal::minimize) << error;
  for (const char* merit : {"accuracy", "auc", "precision", "recall", "f1", "pr_auc", "top_k"})
    EXPECT_EQ(goal_of(merit), Goal::maximize) << merit;
  EXPECT_EQ(goal_of("calibration"), Goal::approach_one);
}

}  // namespace

}  // namespace holdfast::description_test
