#include "data/features/label_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/error.h"
#include "data/limits.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"

namespace holdfast::label_map_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<Label> labels_in(std::string text) { return read_label_map(file_of(std::move(text))); }

TEST(LabelMap, ReadsEverySpelling) {
  const std::vector<std::string> texts = {
      "item {\n  id: 1\n  name: 'cat'\n}\nitem {\n  id: 7\n  name: 'é#'\n}\n",
      "\xEF\xBB\xBFitem {\r\n\tid: 1\r\n\tname: 'cat'\r\n}\r\n\r\nitem{id:7 name:'é#'}",
      "# Pets\ritem { id: 1 name: 'cat' } # it's {\ritem { id: 7 name: 'é#' }",
      utf16_bytes(u"\uFEFFitem { id: 1 name: 'cat' }\r\nitem { id: 7 name: 'é#' }\r\n"),
      utf16_bytes(u"\uFEFFitem { id: 1 name: 'cat' }\nitem { id: 7 name: 'é#' }", true),
      R"(item: { name: "\303\251\x23", id: 7; }, item < id 1 name "c" 'at' >)",
      R"(item: [{ id: 0 name: "background" }, { id: 1 name: "cat" }, { id: 7 name: "\u00e9#" }])",
      R"(item { id: 1 name: "cat" keypoints { id: 0 label: "nose" } keypoints { id: 1 } }
         item { frequency: RARE ancestor_ids: [1, 2] x: -1.5e+3 y: [] id: 7 name: "é#" })",
  };
  for (const std::string& text : texts) {
    EXPECT_THAT(labels_in(text), ElementsAre(Label{1, "cat"}, Label{7, "é#"})) << text;
  }
  EXPECT_THAT(
      labels_in(
          R"(item { id: 2 name: 'a\'b"\\' display_name: "x" } item { id: 3 display_name: "y" })"),
      ElementsAre(Label{2, R"(a'b"\)", "x"}, Label{3, "y", "y"}));
}

TEST(LabelMap, IsInTheDeclaredEncoding) {
  const std::string text = "item { id: 1 name: 'cat' }\nitem { id: 7 name: '\xE9' }";
  EXPECT_EQ(read_label_map(file_of(text), "latin-1").back().name, "é");
  EXPECT_THAT([&] { labels_in(text); },
              ThrowsMessage<InputError>(testing::AllOf(HasSubstr("line 2: it is not valid UTF-8"),
                                                       HasSubstr("data.encoding"))));
}

TEST(LabelMap, NamesTheLineOfWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"item { id: 1 name: 'b' }", "the item on line 1 has the id 1 already"},
      {"item { id: 2 name: 'a' }", R"(the item on line 1 has the name "a" already)"},
      {"item { id: 0 name: 'b' }", R"("b" has the id 0, which is only for 'background')"},
      {"item { id: -2 name: 'b' }", "an id is a whole number"},
      {"item { id: 2.0 name: 'b' }", "an id is a whole number"},
      {"item { id: 010 name: 'b' }", "an id is a whole number"},
      {"item { id: 99999999999 name: 'b' }", "an id is a whole number"},
      {"item { name: 'b' }", "this item has no id"},
      {"item { id: 2 }", "this item has no name"},
      {"item { id: 2 name: b }", "a name is written in quotes"},
      {"item { id: 2 name: ‘b’ }", "expected a value for name"},
      {"item { id: 2 name: 'b' id: 3 }", "an item has a second id"},
      {"item { id: 2 name: 'b }\n'", "a text has no closing quote"},
      {R"(item { id: 2 name: 'b\d' })", "a text has an unknown escape"},
      {R"(item { id: 2 name: '\u12' })", "an escape in a text has too few digits"},
      {R"(item { id: 2 name: '\377' })", "this name is not UTF-8"},
      {"item { id: 2 name: 'b'\nitem { id: 3 name: 'c' }", "this item has no closing }"},
      {"item { id: 2 name: 'b' item { id: 3 name: 'c' } }", "an item is inside another"},
      {"item { id: [2", "the file ends where a value for id should be"},
      {"}", "expected a field's name"},
      {"items { id: 2 name: 'b' }", "expected item {"},
  };
  for (const auto& [text, complaint] : cases) {
    const std::string whole = "item { id: 1 name: 'a' }\r\n# remark\n" + text;
    EXPECT_THAT([&] { labels_in(whole); },
                ThrowsMessage<InputError>(HasSubstr("/data/sample, line 3: " + complaint)));
  }
}

TEST(LabelMap, RefusesWhatIsEmptyHugeOrDeep) {
  const auto refused = [](std::string_view complaint) {
    return ThrowsMessage<InputError>(HasSubstr(std::string(complaint)));
  };
  EXPECT_THAT([] { labels_in(""); }, refused("has no class"));
  EXPECT_THAT([] { labels_in("item { id: 0 name: 'background' }"); }, refused("has no class"));
  EXPECT_THAT([] { labels_in(std::string(kMaxLabelMapBytes + 1, ' ')); }, refused("the limit"));
  std::string deep;
  for (int depth = 0; depth < 100'000; ++depth) deep += "a{";
  EXPECT_THAT([&] { labels_in(deep); }, refused("nested more than"));
}

}  // namespace
}  // namespace holdfast::label_map_test
