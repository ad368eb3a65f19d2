#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/base/random.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"
#include "tests/support/idx.h"

namespace holdfast::libsvm_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<Key> kKeys{category_key("label"), number_key("features")};

TEST(Libsvm, GivesTheCleanResultHoweverItWasSaved) {
  const std::string clean = "1 0:0.5 7:-2\n-1\n1 3:1\n";
  for (const std::string& bytes : std::vector<std::string>{
           clean, gzipped(clean), "\uFEFF" + clean, "+1 0:.5 7:-2e0 \r\n-1.0 \r\n\r\n1 3:1",
           "# made by hand\n1\t0:0.5\t7:-2 # a: b\n  \n-1\r1 3:1\r", "1 7:-2 0:0.5\n-1\n1 3:1\n",
           utf16_bytes(u"\uFEFF1 0:0.5 7:-2\r\n-1\r\n1 3:1\r\n")}) {
    EXPECT_THAT(read_all(bytes, kKeys), ElementsAre("1|0:0.5 7:-2", "-1|", "1|3:1")) << bytes;
  }
}

TEST(Libsvm, ReadsQueriesAndAnyNumberOfLabels) {
  EXPECT_THAT(read_all("0.5 qid:3 1:1\n2,5 qid:4 2:1\n 1:3 2:4\n",
                       {number_key("label"), category_key("qid"), number_key("features")}),
              ElementsAre("0.5|3|1:1", "2 5|4|2:1", "-|-|1:3 2:4"));
}

TEST(Libsvm, NamesDamageAndGoesOn) {
  const std::string sound = "1 1:1\n1 1:1\n";
  for (const auto& [line, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"yes 1:1", "line 3: its label \"yes\" is not a number"},
           {"1 1:0,5", "line 3: \"1:0,5\" is not an index and a number"},
           {"1 -1:1", "\"-1:1\" is not"},
           {"1 4:", "\"4:\" is not"},
           {"1 4:1 2:1 4:2", "line 3: it has the index 4 twice"}}) {
    EXPECT_THAT(read_all(sound + line + "\n0 2:2\n", kKeys),
                ElementsAre("1|1:1", "1|1:1", HasSubstr(complaint), "0|2:2"));
  }
}

TEST(Libsvm, IsNotTakenForATableOfTimesNorTheReverse) {
  EXPECT_THAT(read_all("1,12:30\n2,13:45\n", {category_key("column_2")}),
              ElementsAre("12:30", "13:45"));
  std::string wide = "1";
  for (int i = 1; i < 2000; ++i) wide += fmt::format(" {}:0.25", i);
  EXPECT_THAT(read_all(wide, {category_key("label")}), ElementsAre("1"));
}

TEST(Libsvm, AnyBlocksGiveBackWhatWasWritten) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    RandomStream random{RandomKey(seed)};
    std::string text;
    Transcript wanted;
    for (std::uint64_t row = random.below(30) + 1; row > 0; --row) {
      std::string pairs;
      for (std::uint64_t index = random.below(3); index < 20; index += 1 + random.below(9)) {
        pairs += fmt::format(" {}:{}", index, static_cast<float>(random.uniform() - 0.5));
      }
      text += fmt::format("{}{}\n", row, pairs);
      wanted.push_back(fmt::format("{}|{}", row, pairs.substr(1)));
    }
    ASSERT_EQ(read_all(text, kKeys, {}, random.below(100) + 1), wanted) << "seed " << seed;
  }
}

}  // namespace
}  // namespace holdfast::libsvm_test
