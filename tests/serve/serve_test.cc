#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "serve/errors.h"
#include "serve/media_type.h"
#include "serve/site.h"

namespace holdfast::serve_test {
namespace {

TEST(Accept, GoesByQualityThenByClosenessThenByOrder) {
  const std::map<std::string, std::string> types{
      {"", "application/json"},
      {"text/html, */*;q=0.8", "application/json"},
      {"Text/CSV; charset=UTF-8", "text/csv"},
      {"*/*, text/csv", "text/csv"},
      {"text/*", "text/csv"},
      {"application/jsonlines, application/json", "application/jsonlines"},
      {"text/csv;q=0.5, application/json", "application/json"},
      {"application/*;q=0, */*", "text/csv"}};
  for (const auto& [accept, type] : types)
    EXPECT_EQ(answer_form(accept).content_type, type) << accept;
  EXPECT_THROW(answer_form("text/csv;q=0, image/png"), HttpError);
}

TEST(Site, LeavesLoopbackOnlyWhenToldOrUnderSageMaker) {
  std::map<std::string, std::string> variables;
  const auto choose = [&](const SiteFlags& flags) {
    const Site site = choose_site(flags, [&](const char* name) {
      return variables.contains(name) ? std::optional(variables[name]) : std::nullopt;
    });
    return site.model_dir + " " + to_string(site.address);
  };
  EXPECT_EQ(choose({}), "/opt/ml/model 0.0.0.0:8080");
  variables["SAGEMAKER_BIND_TO_PORT"] = "9000";
  EXPECT_EQ(choose({}), "/opt/ml/model 0.0.0.0:9000");
  EXPECT_EQ(choose({.model_dir = "out"}), "out 127.0.0.1:8080");
  EXPECT_EQ(choose({"out", "::", 1}), "out [::]:1");
  variables["HOLDFAST_SAGEMAKER_ROOT"] = "trial";
  EXPECT_EQ(choose({}), "trial/model 127.0.0.1:9000");
  variables["SAGEMAKER_BIND_TO_PORT"] = "70000";
  EXPECT_THROW(choose({}), InputError);
}

}  // namespace
}  // namespace holdfast::serve_test
