#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/random.h"
#include "data/formats/json_tree.h"
#include "tests/formats/packing.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"

namespace holdfast::json_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const std::vector<Key> kKeys{category_key("city"), number_key("mean_rain")};
const Transcript kClean{"Köln|12.5", "a\"}],|-", "-|7"};

std::string joined(std::string_view before, std::string_view between, std::string_view after) {
  std::string text(before);
  return text.append(R"({"city":"Köln","mean_rain":12.5})")
      .append(between)
      .append(R"({"mean_rain":null,"city":"a\"}],","other":[{"x":[]}]})")
      .append(between)
      .append(R"({"mean_rain":7})")
      .append(after);
}

/// The spellings of all values after the first `skipped`, or the complaint.
std::string parsed(const std::string& text, std::size_t skipped) try {
  JsonTree tree;
  const JsonValue& root = tree.parse(text, "it");
  std::string spellings;
  for (const JsonValue& value : std::span(&root, root.after()).subspan(1 + skipped))
    spellings.append(value.spelling()).append("|");
  return spellings;
} catch (const InputError& error) {
  return error.what();
}

TEST(JsonTree, ReadsNumbersAtTheStartOfAListAsAnywhereElse) {
  const std::vector<std::string> items{"0",
                                       "-0",
                                       "-0.0",
                                       "12",
                                       "-7",
                                       "012",
                                       "1.",
                                       ".5",
                                       "2.50",
                                       "1e5",
                                       "1e-07",
                                       "1e+",
                                       "1E3",
                                       "1e999",
                                       "-",
                                       "",
                                       "3 ",
                                       "\n4",
                                       "null",
                                       "\"a\"",
                                       "1 2",
                                       "5x",
                                       "18446744073709551616"};
  RandomStream random(RandomKey(1));
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string rest = "1";
    for (std::uint64_t left = random.below(4); left > 0; --left)
      rest += (left % 2 == 0 ? ", " : ",") + items[random.below(items.size())];
    if (random.below(10) > 0) rest += "]";
    // After a first item that is no number, all are left to the parser.
    const std::string text = "[     " + rest;
    ASSERT_EQ(parsed(text, 0), parsed("[true," + rest, 1)) << text;
    accepted += nlohmann::json::accept(text) ? 1 : 0;
  }
  EXPECT_GT(accepted, 1000);
}

/// Opens some text.
struct Opened {
  explicit Opened(std::string text) : file(file_of(std::move(text))) {}

  DataFile file;
  DataSpec data;
  std::unique_ptr<RecordFile> records = open_records(file, data);
};

Field field_of(const std::string& value, const Key& key) {
  const Opened opened(R"({"id":1,"x":)" + value + "}");
  const std::unique_ptr<RecordReader> reader = opened.records->read({}, {&key, 1});
  Record record;
  EXPECT_EQ(reader->next(record), RecordReader::Found::record) << reader->damage();
  return record.fields.at(0);
}

TEST(Json, GivesTheCleanResultHoweverItWasSaved) {
  const std::vector<std::pair<std::string, std::string>> files{
      {"lines", joined("", "\n", "\n")},
      {"Windows", joined("\uFEFF", "\r\n", "")},
      {"blank lines and joined files", joined("\n ", "\n \n\uFEFF", "\n\n")},
      {"empty records", joined("{}\n", "\nnull\n{\"city\":null}\n", "")},
      {"a list", joined("[", ",", "]")},
      {"an indented list", joined("\uFEFF[\r\n  ", ",\r\n  ", "\r\n]\r\n")},
      {"a zipped list", packed(Compression::zip, joined("[", ",", "]"))},
      {"indented objects", "{\n" + joined("", "\n", "").substr(1)},
      {"UTF-16", utf16_bytes(u"\uFEFF"
                             uR"({"city":"Köln","mean_rain":12.5}
                                 {"city":"a\"}],"}
                                 {"mean_rain":7})")},
      {"other spellings", R"({"City":"Ko\u0308ln","Mean Rain":"1.25e1"}
                             {"City":"a\"}],","Mean Rain":NaN}
                             {"City":"","Mean Rain":7.0})"}};
  for (const auto& [name, bytes] : files) {
    SCOPED_TRACE(name);
    for (const std::size_t blocks : {std::size_t{1}, std::size_t{2}, bytes.size()}) {
      EXPECT_EQ(read_all(bytes, kKeys, {}, blocks), kClean);
    }
  }
  EXPECT_EQ(Opened(files[0].second).records->why_unsplittable(), "");
  EXPECT_THAT(read_all("[ ]\n", kKeys), ElementsAre());
  EXPECT_THAT(read_all("{\"city\":\"\xCE\xEC\"}", kKeys, {.encoding = "cp1251"}),
              ElementsAre("Ом|-"));
}

TEST(Json, AnEmptyRecordIsARowInPrediction) {
  EXPECT_THAT(read_all("{}\nnull\n\n{\"city\":null}\n{\"city\":\"Oslo\"}\n", kKeys,
                       {.reads_every_row = true}),
              ElementsAre("-|-", "-|-", "-|-", "Oslo|-"));
}

TEST(Json, IdsKeepTheirDigits) {
  const Key id{.name = "x", .use = Key::Use::id, .takes_doubles = true};
  const std::string list =
      R"({"x":[7, 7.0, "007", true, null, 9007199254740993, 18446744073709551617, 1.0E10]})";
  EXPECT_THAT(read_all(list, {id}),
              ElementsAre("7 7.0 007 true  9007199254740993 18446744073709551617 10000000000"));
  EXPECT_THAT(read_all(R"({"x":1.0E10})", {{.name = "x", .use = Key::Use::id}}),
              ElementsAre("1.0E10"));
}

TEST(Json, NumbersAreAsExactAsTheirKeyTakesThem) {
  EXPECT_THAT(read_all(R"({"x":[true, false, "2.5", null, -1.0, "NA"]})", {number_key("x")},
                       {.missing = {"-1"}}),
              ElementsAre("1 0 2.5 nan nan nan"));
  EXPECT_THAT(field_of("[1700000001.5, true]", {.name = "x", .takes_doubles = true}).doubles,
              ElementsAre(1700000001.5, 1));
  const Key passed{.name = "x", .use = Key::Use::text, .takes_doubles = true};
  EXPECT_THAT(field_of("9007199254740993", passed).integers, ElementsAre(9007199254740993));
  EXPECT_THAT(field_of("1234567.89", passed).doubles, ElementsAre(1234567.89));
  EXPECT_THAT(read_all(R"({"x":18446744073709551617})", {passed}),
              ElementsAre("18446744073709551617"));
}

TEST(Json, ListsOfListsAreSteps) {
  const Field field = field_of("[[1,2],[],[3,4]]", number_key("x"));
  EXPECT_THAT(field.floats, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(field.step_ends, ElementsAre(2, 2, 4));
  EXPECT_THAT(read_all(R"({"x":[[1,2],[3,4],[5,6]]})", {{.name = "x", .innermost = 3}}),
              ElementsAre(HasSubstr(R"("x" has the shape [3, 2])")));
  EXPECT_THAT(read_all(R"({"x":{"3":0.5,"9":1}})", {number_key("x")}), ElementsAre("3:0.5 9:1"));
}

TEST(Json, AMissingFirstStepIsAStep) {
  EXPECT_THAT(field_of("[null,null,[1,2]]", number_key("x")).step_ends, ElementsAre(1, 2, 4));
  EXPECT_THAT(read_all(R"({"x":[[],[1,2],[3,4]]})", {{.name = "x", .innermost = 3}}),
              ElementsAre(HasSubstr(R"("x" has the shape [3, 2])")));
}

TEST(Json, RaggedListsOfNumbersAreRefusedAtAnyDepth) {
  for (const std::string lists :
       {"[[1,2],[3]]", "[[[1],1],[2,3]]", "[1,[2,3]]", "[[[1,2],[3,4]],[[5],[6,7,8]]]"}) {
    EXPECT_THAT(read_all(R"({"x":)" + lists + "}", {number_key("x")}),
                ElementsAre(HasSubstr(R"("x" holds lists of unequal length or depth)")));
  }
}

TEST(Json, NestedObjectsHaveDottedKeys) {
  const std::string text = R"({"n":0,"user":null,"items":[]}
                              {"user":{"age":3,"home":{"city":"Oslo"}},"items":[{"a":1}]}
                              {"user.age":4,"User":{"Home":{"City":"Bern"}}})";
  EXPECT_THAT(Opened(text.substr(0, text.rfind('\n'))).records->keys(),
              ElementsAre("n", "user.age", "user.home.city"));
  EXPECT_THAT(read_all(text, {number_key("user.age"), category_key("User.Home.City")}),
              ElementsAre("-|-", "3|-", "4|Bern"));
}

TEST(Json, AnExactNameComesFirst) {
  const std::string text = "{\"T\":1,\"t\":2}\n{\"T\":3}\n";
  EXPECT_THAT(read_all(text, {number_key("t")}), ElementsAre("2", "-"));
  EXPECT_THAT(read_all("{\"T\":3}", {number_key("t"), category_key("T")}), ElementsAre("3|3"));
  EXPECT_THAT(refusal_of(R"({"a b":1,"A-B":2})", {number_key("a_b")}), HasSubstr("twice"));
}

TEST(Json, FindsAKeyThatMostRecordsLeaveOut) {
  std::string text;
  for (int row = 0; row < 30'000; ++row) text += "{\"note\":\"cost\"}\n";
  const Opened opened(text + R"({"shop":{"coupon":"A"},"gr\u00f6\u00dfe":1,"höhe":2})");
  for (const char* name : {"shop.coupon", "größe", "höhe"}) {
    EXPECT_TRUE(opened.records->has({.name = name})) << name;
  }
  EXPECT_FALSE(opened.records->has({.name = "cost"}));
}

TEST(Json, ABadLineIsOneDamagedRecord) {
  const std::string text =
      "{\"mean_rain\":1}\n{\"mean_rain\":\n[2]\n{\"mean_rain\":\"wet\"}\n{\"city\":\"\xE9\"}\n"
      "{\"city\":1,\"city\":2}\n{\"mean_rain\":3}";
  EXPECT_THAT(
      read_all(text, kKeys, {}, 3),
      ElementsAre("-|1", StartsWith("line 2: it is not JSON"), "line 3: it is not an object",
                  StartsWith(R"(line 4: "mean_rain" holds "wet")"),
                  AllOf(StartsWith("line 5"), HasSubstr("data.encoding")),
                  R"(line 6: it has "city" twice)", "-|3"));
  EXPECT_THAT(read_all("[\n{\"city\":\n1},\n7,\n{\"city\":2}]", kKeys),
              ElementsAre("1|-", "line 4, record 2: it is not an object", "2|-"));
  EXPECT_THAT(refusal_of("{\"city\":\"K\xF6ln\"}\n", kKeys), HasSubstr("data.encoding"));
}

TEST(Json, ATruncatedListIsRefused) {
  const std::string list = joined("[", ",", "]");
  for (std::size_t size = 3; size < list.size(); ++size) {
    EXPECT_THAT(refusal_of(list.substr(0, size), kKeys), HasSubstr("truncated")) << size;
  }
}

TEST(Json, ATableInOneObjectIsRefusedWithARemedy) {
  for (const char* text : {R"({"city":{"0":"Oslo","1":"Bern"},"mean_rain":{"0":1,"1":2}})",
                           R"({"0":{"city":"Oslo","mean_rain":1},"1":{"city":"A","mean_rain":2}})",
                           R"({"columns":["city","mean_rain"],"data":[["Oslo",1]]})",
                           "{\n \"instances\": [{\"city\": \"Oslo\"}]\n}"}) {
    EXPECT_THAT(refusal_of(text, kKeys), HasSubstr(R"(orient="records")")) << text;
  }
}

}  // namespace
}  // namespace holdfast::json_test
