#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "core/job/job_file.h"
#include "model/model.h"
#include "tests/support/files.h"

namespace holdfast::examples_test {
namespace {

using testing::ElementsAre;
using testing::Field;

Job with_data(const std::filesystem::path& file) {
  return load_job(file, std::array<std::string, 1>{"data.train=day_*.tsv"});
}

TEST(Examples, EachLoadsAndBuilds) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(HOLDFAST_EXAMPLES)) {
    if (entry.path().extension() != ".toml") continue;
    SCOPED_TRACE(entry.path());
    const Job job = with_data(entry.path());
    EXPECT_NE(make_trainable(job), nullptr);
    EXPECT_EQ(to_json(job_from_json(to_json(job), "copy")), to_json(job));
    ++count;
  }
  EXPECT_GE(count, 6);
}

TEST(SharedJobs, CensusAndClicksBuild) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  EXPECT_THAT(describe_model(load_job(shared_folder() / "jobs/census.toml")).layout.tables,
              ElementsAre(Field(&TableLayout::width, 8), Field(&TableLayout::width, 1)));
  const ModelSummary clicks = describe_model(with_data(shared_folder() / "jobs/clicks.toml"));
  EXPECT_EQ(clicks.layout.tensors.front().shape, (Shape{(26 * 16) + 13, 256}));
}

}  // namespace
}  // namespace holdfast::examples_test
