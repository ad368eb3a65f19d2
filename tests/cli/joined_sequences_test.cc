// Sequences that a layer joins, and a record in which their lengths differ.

#include "tests/support/job_test.h"
#include "tests/support/tfrecord.h"

namespace holdfast::joined_sequences_test {
namespace {

constexpr std::string_view kJob = R"([data]
train = "records"
[features]
a = { type = "number", shape = [-1, 1] }
b = { type = "number", shape = [-1, 1] }
y = { type = "number" }
[model]
layers = [
  { type = "gru", name = "early", input = "a", units = 2, return_sequences = true },
  { type = "concat", name = "both", input = ["early", "b"] },
  { type = "gru", units = 1 },
]
loss = { type = "mean_squared_error", target = "y" }
[train]
batch_size = 4
epochs = 1
)";

using JoinedSequenceJobs = JobTest;

TEST_F(JoinedSequenceJobs, TakeARecordOfUnequalLengthsForDamage) {
  const auto steps = [](std::string_view key, std::size_t count) {
    return keyed_steps(key, std::vector(count, float_list({1})));
  };
  std::string records;
  for (std::size_t i = 0; i < 20; ++i) {
    records += framed(keyed("y", float_list({1})) + steps("a", 2) + steps("b", i == 7 ? 3 : 2));
  }
  write_file(path("job.toml"), kJob);
  write_file(path("records"), records);

  EXPECT_THAT(run("holdfast check job.toml", 2).errors(),
              AllOf(HasSubstr("records"), HasSubstr("features.a has 2 steps and features.b has 3"),
                    HasSubstr("both")));
  run(kTrain + "--set data.max_bad_records=1");
  EXPECT_EQ(result().examples, 19);
}

}  // namespace
}  // namespace holdfast::joined_sequences_test
