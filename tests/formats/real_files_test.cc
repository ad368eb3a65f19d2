#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "data/features/image.h"
#include "data/record_source.h"
#include "tests/formats/reading.h"
#include "tests/support/files.h"

namespace holdfast::real_files_test {
namespace {

namespace fs = std::filesystem;
using EvalResult = std::map<std::string, int>;
using testing::SizeIs;

class RealFiles : public testing::Test {
 protected:
  void SetUp() override {
    if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  }

  Transcript read(const fs::path& name, const std::vector<Key>& keys) const {
    const DataFile file(*files_, "", shared_folder() / "data" / name);
    return read_all(*open_records(file, data), keys, 7);
  }

  EvalResult tally(const fs::path& name, const std::string& key) const {
    EvalResult counts;
    for (const std::string& line : read(name, {category_key(key)})) ++counts[line];
    return counts;
  }

  DataSpec data;

 private:
  std::unique_ptr<Files> files_ = make_files();
};

TEST_F(RealFiles, Census) {
  data.table = {
      .columns = {"age", "workclass", "fnlwgt", "education", "education_num", "marital_status",
                  "occupation", "relationship", "race", "sex", "capital_gain", "capital_loss",
                  "hours_per_week", "native_country", "income"},
      .comment = "|",
      .missing = {"?"}};
  EXPECT_EQ(tally("adult/adult.data", "income"), (EvalResult{{"<=50K", 24'720}, {">50K", 7841}}));
  EXPECT_EQ(tally("adult/adult.test", "income"), (EvalResult{{"<=50K.", 12'435}, {">50K.", 3846}}));
  EXPECT_EQ(tally("adult/adult.data", "workclass").at("-"), 1836);
  EXPECT_EQ(read("adult/adult.test", {number_key("age"), number_key("fnlwgt")}).front(),
            "25|226802");
}

TEST_F(RealFiles, Mushrooms) {
  EXPECT_EQ(tally("libsvm/agaricus.txt.train", "label"), (EvalResult{{"0", 3373}, {"1", 3140}}));
  EXPECT_EQ(tally("libsvm/agaricus.txt.test", "label"), (EvalResult{{"0", 835}, {"1", 776}}));
  for (const std::string& line : read("libsvm/agaricus.txt.test", {number_key("features")})) {
    ASSERT_EQ(std::ranges::count(line, ':'), 22);
  }
}

TEST_F(RealFiles, Cells) {
  const std::unique_ptr<Files> files = make_files();
  std::vector<float> values(140 * 100 * 3);
  for (const auto& [part, count] : EvalResult{{"train", 300}, {"eval", 119}}) {
    EvalResult classes;
    int images = 0;
    for (const auto& entry :
         fs::recursive_directory_iterator(shared_folder() / "data/cells" / part)) {
      if (entry.is_directory()) continue;
      const OpenFile open(*files, "", ListedFile{.path = entry.path(), .depth = 1}, data);
      ++classes[read_all(*open.records, {category_key("label")}).at(0)];
      decode_image(read(entry.path(), {{"image", Key::Use::image}}).at(0),
                   {140, 100, 3, Resize::stretch, 255}, values);
      const auto [darkest, lightest] = std::ranges::minmax(values);
      images += darkest >= 0 && darkest < lightest && lightest <= 1 ? 1 : 0;
    }
    EXPECT_EQ(images, count);
    EXPECT_THAT(classes, SizeIs(3));
  }
}

}  // namespace
}  // namespace holdfast::real_files_test
