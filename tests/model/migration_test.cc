#include <gtest/gtest.h>

#include "core/job/job_file.h"
#include "model/model_json.h"

namespace holdfast::migration_test {
namespace {

constexpr std::string_view kJob = R"({
  "data": {"train": "/records"},
  "features": {"ids": {"type": "id"}, "w": {"type": "number"}, "y": {"type": "number"}},
  "model": {
    "layers": [{"type": "embedding", "input": "ids", "dim": 1, "combiner": "mean"},
               {"type": "batch_norm"}],
    "loss": [{"type": "mean_squared_error", "target": "y", "weight": "w"},
             {"type": "mean_squared_error", "target": "w"}]},
  "optimizer": {"type": "adagrad"},
  "train": {"batch_size": 4}})";

void expect_rules(const ModelSpec& model, bool of_format_1) {
  EXPECT_EQ(std::get<EmbeddingSpec>(model.layers[0].kind).combiner,
            of_format_1 ? Combiner::signed_mean : Combiner::mean);
  EXPECT_NE(std::get<BatchNormSpec>(model.layers[1].kind).momentum_warmup, of_format_1);
  EXPECT_EQ(model.loss.reduction == LossReduction::mean_with_sample_weight, of_format_1);
  EXPECT_NE(model.other_losses.at(0).predict, of_format_1);
}

TEST(ModelMigration, KeepsTheRulesOfFormat1InStoredJobsAndExports) {
  for (const bool of_format_1 : {true, false}) {
    const Job first = stored_job_from_json(kJob, "job", of_format_1 ? 1 : kFormatVersion);
    const Job job = job_from_json(to_json(first), "job");
    expect_rules(job.model, of_format_1);
    expect_rules(job_from_model_json(model_json(job), "model").model, of_format_1);
    EXPECT_EQ(job.optimizer.initial_accumulator_value, of_format_1 ? 0.1 : 1e-6);
    EXPECT_EQ(job.train.slices, of_format_1 ? 2 : 1);
  }
}

TEST(ModelMigration, KeepsTheSpellingOfFormat1) {
  constexpr std::string_view kClassifier = R"({
    "data": {"train": "/a.csv"},
    "features": {"x": {"type": "id"}, "y": {"type": "class", "names": ["7", "7.0"]}},
    "model": {"layers": [{"type": "linear", "input": "x"}],
              "loss": {"type": "sigmoid_cross_entropy", "target": "y"}}})";
  const Job job = job_from_model_json(model_json(stored_job_from_json(kClassifier, "job", 1)), "a");
  EXPECT_TRUE(job.data.exact_spelling);
  EXPECT_TRUE(std::get<IdFeature>(job.features[0].kind).exact_spelling);
  EXPECT_TRUE(std::get<ClassFeature>(job.features[1].kind).exact_spelling);
}

}  // namespace
}  // namespace holdfast::migration_test
