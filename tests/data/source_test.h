#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "data/lanes/streaming_dataset.h"
#include "data/listing.h"
#include "data/survey.h"
#include "tests/support/files.h"
#include "tests/support/idx.h"
#include "tests/support/tfrecord.h"

namespace holdfast {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// A job over files in a scratch folder. Its one feature, `id`, is a number.
class SourceTest : public testing::Test {
 protected:
  using Settings = std::vector<std::string>;

  static std::string record(std::int64_t id) { return framed(keyed("id", int_list({id}))); }
  static std::string records(std::int64_t first, std::int64_t count) {
    std::string bytes;
    for (std::int64_t id = first; id < first + count; ++id) bytes += record(id);
    return bytes;
  }

  void write(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories((folder / name).parent_path());
    write_file(folder / name, bytes);
  }

  /// `data` and `features` are the lines of those tables.
  Job load(std::string_view data = R"(train = "train")",
           std::string_view features = R"(id = { type = "number" })") const {
    write("job.toml", fmt::format(R"([data]
allow_leaks = true
{}
[features]
{}
[model]
layers = [{{ type = "dense", input = "id", units = 1 }}]
loss = {{ type = "mean_squared_error", target = "id" }})",
                                  data, features));
    return load_job(folder / "job.toml");
  }

  Job surveyed(Job job) {
    survey = survey_data(job, std::array{Split::train, Split::eval});
    return job;
  }

  template <class Action>
  static std::string error_of(const Action& action) {
    try {
      action();
    } catch (const InputError& error) {
      return error.what();
    }
    return "accepted";
  }
  std::string refusal(const Job& job) {
    return error_of([&] { surveyed(job); });
  }

  static std::unique_ptr<Dataset> open_streaming(const Job& job, Split split,
                                                 const LaneSizes& sizes) {
    return open_streaming_dataset(job, split, decode_listing(*source_of(job.data, split).listing),
                                  sizes);
  }

  /// All of a split in one batch, in the order of its files.
  static Batch read_all(Job job, Split split = Split::train) {
    job.data.shuffle = false;
    Batch batch;
    EXPECT_TRUE(open_dataset(job, split)->read({.examples = 1'000'000}, batch).dry);
    return batch;
  }

  ScratchFolder folder;
  DataSurvey survey;
};

}  // namespace holdfast
