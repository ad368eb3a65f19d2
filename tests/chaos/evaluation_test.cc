// Evaluation beside training, the best model, early stopping, and the time limit.

#include <nlohmann/json.hpp>

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::evaluation_test {
namespace {

const std::string kEvery50 = "--set eval.every_steps=50 ";
/// Accuracy soon stops rising on the toy data.
const std::string kEarlyStopping =
    "--set eval.every_steps=20 --set eval.monitor=accuracy --set eval.patience=3 ";

class Evaluating : public JobTest {
 protected:
  void await_evaluations(std::size_t count) const {
    await("an evaluation", [&] { return count_events("evaluation") >= count; });
  }

  nlohmann::json scores_of(const std::string& weights) {
    return nlohmann::json::parse(run("holdfast evaluate out --json --weights " + weights).output());
  }

  void expect_early_stop_like_a_calm_one() {
    EXPECT_EQ(result().ended_by, EndedBy::early_stopping);
    run("holdfast train job.toml --model-dir calm --workers 1 --set train.max_steps=1000000 " +
        kEarlyStopping);
    expect_same_weights("out", "calm");
    EXPECT_EQ(read_file(path("out/best/model.safetensors")),
              read_file(path("calm/best/model.safetensors")));
  }
};

TEST_F(Evaluating, ChangesNoWeightAndKeepsTheBestModel) {
  const Process& job = run(kTrain + kEvery50);
  EXPECT_THAT(job.output(),
              ContainsRegex("evaluated step 200 on 200 examples: loss [0-9.e-]+, accuracy"));
  const Evaluated best = result().best.value();
  EXPECT_NEAR(scores_of("best")["loss"], best.eval.at(0).second, 1e-6);
  EXPECT_LE(best.eval.at(0).second, result().eval.at(0).second + 1e-6);
  expect_calm_weights();
}

TEST_F(Evaluating, IsBoundedDuringTrainingAndWholeAtTheEnd) {
  const Process& job = run(kTrain + kEvery50 + "--workers 3 --set eval.max_examples=37");
  EXPECT_THAT(job.output(), HasSubstr("evaluated step 200 on 37 examples"));
  const nlohmann::json whole = scores_of("final");
  EXPECT_EQ(whole["examples"], 200);
  EXPECT_NEAR(whole["loss"], result().eval.at(0).second, 1e-6);
  EXPECT_NEAR(whole["accuracy"], result().eval.at(1).second, 1e-9);
}

TEST_F(Evaluating, ComesByTheClockToo) {
  Process& job = start(kTrainForever + "--set eval.every_seconds=0.1");
  await_evaluations(2);
  stop({&job});
  EXPECT_GT(result().best.value().step, 0);
}

TEST_F(Evaluating, TheBestModelSurvivesARunThatIsWorse) {
  run(kTrain + kEvery50);
  const Step best = result().best.value().step;
  const std::string bytes = read_file(path("out/best/model.safetensors"));
  run(kTrain + kEvery50 + "--set train.max_steps=202 --set optimizer.learning_rate=30");
  EXPECT_GT(result().eval.at(0).second, result().best.value().eval.at(0).second);
  EXPECT_EQ(result().best.value().step, best);
  EXPECT_EQ(read_file(path("out/best/model.safetensors")), bytes);
}

TEST_F(Evaluating, TrainingGoesOnWhileTheEvaluatorIsFrozenOrKilled) {
  Process& job = start(kTrainForever + kEvery50);
  await_evaluations(1);
  const pid_t evaluator = pid_of("evaluator 0");
  freeze(evaluator);
  const Step frozen_at = status().step;
  await("more steps", [&] { return status().step > frozen_at + 500; });
  ::kill(evaluator, SIGKILL);
  await_evaluations(count_events("evaluation") + 2);
  stop({&job});
  EXPECT_EQ(recovery_of("evaluator 0").paused_seconds, 0);
  expect_calm_weights_on_resuming();
}

TEST_F(Evaluating, LosingItsFilesCostsOnlyTheScores) {
  Gate gate = hold_back("ps 0");
  Process& job = start(kTrain + kEvery50);
  gate.await_arrival();
  std::filesystem::rename(path("eval-labels.idx"), path("moved"));
  gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_THAT(job.errors(),
              ContainsRegex("exported, but could not be evaluated[^\n]*eval-labels.idx"));
  EXPECT_THAT(result().eval, IsEmpty());
  std::filesystem::rename(path("moved"), path("eval-labels.idx"));
  expect_calm_weights();
}

TEST_F(Evaluating, TheClustersOwnEvaluatorIsPreferred) {
  const TfCluster cluster({{"chief", 1}});
  const std::string train = kTrainForever + kEvery50;
  Process& chief = start(cluster.task("chief") + train);
  Process& evaluator = start(cluster.task("evaluator") + train);
  await_state("evaluator 0", "running");
  await_evaluations(count_events("evaluation") + 2);
  freeze(pid_of("evaluator 1"));
  await_evaluations(count_events("evaluation") + 3);
  ::kill(pid_of("evaluator 1"), SIGCONT);
  stop({&chief, &evaluator});
  EXPECT_THAT(losses(), IsEmpty());
}

TEST_F(Evaluating, EarlyStoppingFallsBackOnWorkers) {
  Gate gate = hold_back("evaluator 0");
  Process& job = start(kTrainForever + kEarlyStopping + "--workers 3 --ps 2");
  EXPECT_EQ(job.exit_status(), 0);
  gate.open();
  expect_early_stop_like_a_calm_one();
  EXPECT_EQ(result().steps, result().best.value().step + (4 * 20));
}

TEST_F(Evaluating, EarlyStoppingIsTheSameAfterEverythingIsKilled) {
  // The evaluation of the first checkpoint cannot open its data, which holds training at the
  // second.
  Gate start_gate = hold_back("ps 0");
  start(kTrainForever + kEarlyStopping);
  start_gate.await_arrival();
  {
    const Gate data_gate(path("eval-labels.idx"));
    start_gate.open();
    await("the second checkpoint", [&] { return status().checkpoint == 40; });
    EXPECT_EQ(status().step, 40);
    kill_everything();
  }
  run(kTrainForever + kEarlyStopping + "--workers 3 --ps 2");
  expect_early_stop_like_a_calm_one();
  EXPECT_THAT(run(kTrainForever + kEarlyStopping).output(), HasSubstr("nothing to do"));
}

TEST_F(Evaluating, AWrongMonitorIsRefusedWithTheNearest) {
  EXPECT_THAT(refusal_of(kTrain + "--set eval.monitor=acuracy"),
              AllOf(HasSubstr("eval.monitor"), HasSubstr("accuracy")));
  EXPECT_THAT(refusal_of(kTrain + "--set eval.patience=2"), HasSubstr("eval.every_steps"));
}

using TimeLimit = JobTest;

TEST_F(TimeLimit, StopsEachAttempt) {
  Gate gate = hold_back("worker 0");
  const Process& job = run(kTrainForever + "--workers 1 --set train.max_seconds=0.2", 143);
  EXPECT_THAT(job.output(), HasSubstr("stopped: train.max_seconds have passed"));
  gate.open();
  run(kTrain + "--set train.max_seconds=1000");
  expect_calm_weights();
}

TEST_F(TimeLimit, FinishesWithWhatHasBeenTrained) {
  run(kTrain);
  const std::string train =
      kTrainForever + "--set train.max_seconds=1 --set train.on_max_seconds=finish";
  EXPECT_THAT(run(train).output(), HasSubstr("out of time (train.max_seconds); evaluation: loss"));
  EXPECT_EQ(result().ended_by, EndedBy::max_seconds);
  expect_calm_weights();
  EXPECT_THAT(run(train).output(), HasSubstr("nothing to do"));
}

}  // namespace
}  // namespace holdfast::evaluation_test
