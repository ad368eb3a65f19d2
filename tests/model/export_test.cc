
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checkpoint/safetensors.h"
#include "core/job/job_file.h"
#include "model/model_json.h"
#include "tests/model/sample_jobs.h"
#include "tests/support/floats.h"
#include "tests/support/text_as_file.h"
#include "tests/support/weights.h"

namespace holdfast::export_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

ParameterLayout one_layer() {
  return {.tensors = {{"a.kernel", {2, 3}, 0}, {"a.bias", {3}, 16}}, .size = 32};
}

std::string exported(const ParameterLayout& layout) {
  const std::vector<float> weights = random_weights(layout, 1);
  std::string file = safetensors_header(layout);
  for (const Parameter& tensor : layout.tensors) {
    file.append(reinterpret_cast<const char*>(&weights[tensor.offset]),
                element_count(tensor.shape) * sizeof(float));
  }
  return file;
}

std::vector<float> loaded(std::string_view file) {
  return weights_in(file, one_layer(), "the-file");
}

std::string refusal(std::string_view file) {
  return refusal_of([&] { loaded(file); });
}

std::string edited(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Safetensors, ReadBackWhatWasWrittenInAnyOrder) {
  ParameterLayout layout = one_layer();
  EXPECT_EQ(safetensors_header(layout).size() % 8, 0);
  EXPECT_TRUE(same_bytes(loaded(exported(layout)), random_weights(layout, 1)));
  std::ranges::reverse(layout.tensors);
  EXPECT_TRUE(same_bytes(loaded(exported(layout)), random_weights(layout, 1)));
}

TEST(Safetensors, RefuseAFileOfAnyOtherLength) {
  const std::string file = exported(one_layer());
  for (std::size_t length = 0; length < file.size(); ++length) {
    EXPECT_THAT(refusal(file.substr(0, length)),
                AllOf(StartsWith("the-file: "), HasSubstr("short")));
  }
  EXPECT_THAT(refusal(file + "xy"), HasSubstr("2 bytes after the last tensor"));
}

TEST(Safetensors, NameTheTensorThatDoesNotFit) {
  const std::string file = exported(one_layer());
  EXPECT_THAT(refusal(edited(file, "a.bias", "b.bias")), HasSubstr("\"a.bias\" is missing"));
  EXPECT_THAT(refusal(edited(file, "F32", "I32")), HasSubstr("\"a.bias\" has dtype \"I32\""));
  EXPECT_THAT(refusal(edited(file, "[2,3]", "[3,2]")),
              AllOf(HasSubstr("\"a.kernel\" has shape [3,2]"), HasSubstr("[2,3]")));
  EXPECT_THAT(refusal(edited(file, "[24,36]", "[36,24]")),
              HasSubstr("\"a.bias\" has data_offsets"));
  EXPECT_THAT(refusal(edited(file, "[24,36]", "[20,32]")), HasSubstr("\"a.bias\" does not begin"));
  ParameterLayout larger = one_layer();
  larger.tensors.push_back({"extra", {1}, 20});
  EXPECT_THAT(refusal(exported(larger)), HasSubstr("\"extra\" is not in the model"));
}

TEST(Safetensors, RefuseAHeaderWithAnyByteChanged) {
  const std::string file = exported(one_layer());
  for (std::size_t at = 0; at < safetensors_header(one_layer()).size(); ++at) {
    for (const char byte : {'\xff', '9', '[', '-', '"'}) {
      if (file[at] == byte) continue;
      std::string damaged = file;
      damaged[at] = byte;
      EXPECT_THAT(refusal(damaged), StartsWith("the-file: ")) << at << " " << byte;
    }
  }
}

Job classifier() {
  return sample_job(R"({ type = "dense", input = "x", units = 3, activation = "softmax" })",
                    R"(type = "softmax_cross_entropy", target = "label")");
}

TEST(ModelJson, HoldsTheModelAndNothingOfTheRun) {
  const Job job = classifier();
  Job elsewhere = classifier();
  elsewhere.train.epochs = 9;
  elsewhere.cluster.ps_copies = 2;
  ASSERT_NE(elsewhere.data.train, job.data.train);
  EXPECT_EQ(model_json(elsewhere), model_json(job));

  Job read = job_from_model_json(model_json(job), "model.json");
  EXPECT_TRUE(read.data.train.empty());
  read.data = job.data;
  EXPECT_EQ(to_json(read), to_json(job));
}

TEST(ModelJson, RefusesOtherDocuments) {
  const std::string json = model_json(classifier());
  const auto refusal = [](const std::string& text) {
    return refusal_of([&] { job_from_model_json(text, "model.json"); });
  };
  EXPECT_THAT(refusal(edited(json, "\"format_version\":2", "\"format_version\":3")),
              HasSubstr("format_version is 3"));
  for (const std::string& text :
       {std::string("[]"), std::string("{}"), json.substr(0, 40), edited(json, "units", "unist")}) {
    EXPECT_THAT(refusal(text), StartsWith("model.json"));
  }
}

}  // namespace
}  // namespace holdfast::export_test
