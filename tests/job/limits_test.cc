// Short jobs that would become very large.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "tests/support/files.h"

namespace holdfast::limits_test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Lt;
using testing::SizeIs;

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

/// `features` begin on line 5.
std::string job_text(std::string_view layer = "type = 'flatten'", std::string_view features = "") {
  return fmt::format(R"([data]
train = "x.csv"
[features]
x = {{ type = "number" }}
{}
[model]
layers = [{{ input = "x", {} }}]
loss = {{ type = "mean_squared_error", target = "x" }}
)",
                     features, layer);
}

std::string verdict(const std::string& text, const std::vector<std::string>& settings = {}) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", text);
  try {
    load_job(folder / "job.toml", settings);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

/// Each of the blocks uses the next with `keys`.
std::string nested_blocks(int count, std::string_view first_keys, std::string_view keys,
                          std::string_view last_layer) {
  std::string text = job_text(fmt::format("type = 'b1'{}", first_keys));
  for (int i = 1; i < count; ++i) {
    text += fmt::format("blocks.b{}.layers = [{{ type = 'b{}'{} }}]\n", i, i + 1, keys);
  }
  return text + fmt::format("blocks.b{}.layers = [{{ {} }}]\n", count, last_layer);
}

auto on_a_line(std::string_view complaint) {
  return AllOf(ContainsRegex("job.toml:[0-9]+: "), HasSubstr(std::string(complaint)));
}

TEST(JobLimits, RefuseDeepKeysAndBrackets) {
  const std::string dotted = repeated("a.", 200'000) + "a";
  for (const std::string& line : {dotted + " = 1", "[" + dotted + "]", "y = " + repeated("[", 900),
                                  "y = { z = '''a'''', " + repeated("'#'.", 100'000) + "a = 1 }"}) {
    EXPECT_THAT(verdict(job_text("", line)), HasSubstr("job.toml:5: it is nested too deeply"));
  }
  for (const std::string& setting :
       {dotted + "=1", "seed=" + repeated("{a.a.a=", 900) + "1" + repeated("}", 900)}) {
    EXPECT_THAT(verdict(job_text(), {setting}), AllOf(HasSubstr("too deeply"), SizeIs(Lt(400))));
  }
  EXPECT_THAT(verdict(job_text(), {"seed=1]\n" + dotted + "=[1"}), HasSubstr("seed must be"));
  EXPECT_THROW(job_from_json(repeated("[", 200'000) + repeated("]", 200'000), "it"), InputError);
}

TEST(JobLimits, DoNotCountTextsCommentsOrNumbers) {
  const std::string noise = repeated(".[{", 100);
  EXPECT_EQ(verdict(job_text("type = 'flatten'", fmt::format(R"(# {0}
'{0}' = {{ type = "class", names = ["\"{0}", '''it's
{0}'''] }}
y = {{ type = "id", boundaries = [0.5, 1.5] }})",
                                                             noise))),
            "accepted");
  EXPECT_EQ(verdict(job_text(), {"features.y={type=id, separator='" + repeated("[", 2000) + "'}"}),
            "accepted");
}

TEST(JobLimits, BoundTheDepthOfBlocks) {
  EXPECT_EQ(verdict(nested_blocks(32, "", "", "type = 'flatten'")), "accepted");
  EXPECT_THAT(verdict(nested_blocks(33, "", "", "type = 'flatten'")),
              on_a_line("nests blocks more than 32 deep"));
  EXPECT_THAT(verdict(nested_blocks(30, ", v = 1", ", v = [[[['$v']]]]", "units = '$v'")),
              on_a_line("nested too deeply"));
}

TEST(JobLimits, BoundWhatBlocksCopy) {
  const auto refusal = on_a_line("expand to more than 500,000 values");
  EXPECT_THAT(verdict(nested_blocks(30, ", v = 1", ", v = ['$v', '$v']", "units = '$v'")), refusal);
  EXPECT_THAT(verdict(nested_blocks(1, ", repeat = 9000, name = '" + repeated("n", 500'000) + "'",
                                    "", "type = 'flatten'")),
              refusal);
  EXPECT_EQ(verdict(nested_blocks(2, ", repeat = 100, v = 3", ", repeat = 100, v = '$v'",
                                  "type = 'dense', units = '$v', activation = 'relu'")),
            "accepted");
}

TEST(JobLimits, BoundAllRangesTogether) {
  std::string features;
  for (int i = 0; i < 1000; ++i) {
    features += fmt::format("f{:03} = {{ type = 'id', from = 'c{{1..50000}}' }}\n", i);
  }
  EXPECT_THAT(verdict(job_text("type = 'flatten'", features)),
              HasSubstr("job.toml:15: features.f010.from makes the job's ranges expand to more"));
  EXPECT_THAT(verdict(job_text(), {"data.columns=" + repeated("c", 100'000) + "{1..50000}"}),
              HasSubstr("more than 500,000 names"));
  EXPECT_THAT(verdict(job_text(), {"features.y={type=id, from='c{1..50000}', separator=" +
                                   repeated("s", 100'000) + "}"}),
              HasSubstr("more than 64 MiB"));
}

TEST(JobLimits, BoundLayersLossesAndTheTablesOfASetting) {
  EXPECT_THAT(verdict(job_text("type = 'flatten'" + repeated(" }, { type = 'flatten'", 10'000))),
              on_a_line("more than 10,000 layers"));
  EXPECT_THAT(
      verdict(job_text(), {"model.loss=[" + repeated("{type=huber,target=x},", 1001) + "]"}),
      HasSubstr("more than 1,000 losses"));
  EXPECT_THAT(verdict(job_text(), {"seed={" + repeated("a=1,", 10'001) + "}"}),
              HasSubstr("more than 10,000 keys"));
}

// Each value has a path, which would repeat the key.
TEST(JobLimits, ShortenALongKeyInMessages) {
  const std::string feature = repeated("k", 500'000) + " = { type = 'id', boundaries = [" +
                              repeated("1,", 10'000) + "'a'] }";
  EXPECT_THAT(verdict(job_text("type = 'flatten'", feature)),
              AllOf(HasSubstr("k...k"), HasSubstr("boundaries[10000] must be"), SizeIs(Lt(500))));
}

}  // namespace
}  // namespace holdfast::limits_test
