#include <algorithm>
#include <cmath>

#include "core/job/features.h"
#include "data/features/id_maker.h"
#include "data/formats/list_cell.h"
#include "tests/data/source_test.h"
#include "tests/formats/samples.h"

namespace holdfast::values_test {
namespace {

using testing::FloatNear;
using Texts = std::vector<std::string>;

TEST(Spelling, JoinsWhatProgramsWriteForOneValue) {
  const std::map<std::string, Texts> spellings{
      {"7", {"7.0", "7.00", "7.000000", " 7\t", "\u00A07.0 ", "7.000000000000000000e+00"}},
      {"100000", {"1e+05", "1.0E5", "1E+5"}},
      {"12345678", {"1.2345678E7"}},
      {"9007199254740993", {"9007199254740993.0"}},
      {"-0.000025", {"-2.5e-05"}},
      {"0", {"-0", "-0.0", "0e+00"}},
      {"true", {"True", "TRUE", " true"}},
      {"false", {"False", "FALSE"}},
      {"K\u00F6ln", {"Ko\u0308ln", "Ko\u0308ln "}},
      {"", {" ", ""}}};
  for (const auto& [canonical, others] : spellings) {
    EXPECT_EQ(canonical_spelling(canonical), canonical);
    for (const std::string& other : others) {
      EXPECT_EQ(canonical_spelling(other), canonical) << other;
      EXPECT_TRUE(other.empty() || !is_plain_word(other)) << other;
    }
  }
}

TEST(Spelling, LeavesWhatMayBeACode) {
  for (const char* code : {"007", "1.10", "7.000", "1e5", "12e+3", "1e+5x", "1e-123", "1e+16", "+7",
                           "7.", "1.7.0", "tRUE", "Paris", "a  b", " \xFF\xFE"}) {
    EXPECT_EQ(canonical_spelling(code), code);
  }
}

TEST(Spelling, AWordIsPlainOnlyIfEachOfItsBytesIs) {
  for (std::size_t size = 1; size < 26; ++size) {
    EXPECT_TRUE(is_plain_word(std::string(size, '0')));
    for (std::size_t at = 0; at < size; ++at) {
      for (const char letter : {' ', '.', '/', '\xCC'}) {
        EXPECT_FALSE(is_plain_word(std::string(size, 'z').replace(at, 1, 1, letter)));
      }
    }
  }
}

TEST(ListCells, AreReadAsTheirWritersMeanThem) {
  const std::map<std::string, Texts> lists{{"[]", {}},
                                           {"['a', \"it's\", None]", {"a", "it's", ""}},
                                           {R"(["a,b","\"\\\u00f6\ud83d\ude00",null,true])",
                                            {"a,b", "\"\\\u00F6\U0001F600", "", "true"}},
                                           {"['a' 'b'\n 'c']", {"a", "b", "c"}},
                                           {R"([b'\xff' '\xff'])", {"\xFF", "\u00FF"}},
                                           {"[ 1.   2.50  nan]", {"1", "2.5", ""}},
                                           {"[np.int64(7), np.str_('a')]", {"7", "a"}},
                                           {"[[1, 2], [3]]", {"1", "2", "3"}}};
  for (const auto& [cell, items] : lists) {
    EXPECT_EQ(parse_list_cell(cell, false).value().items, items) << cell;
  }
  for (const char* text : {"[deleted]", "[...]", "[1", "[1,,2]", "[1] [2]", "['a'b]", "['a]", "[",
                           "{1,2}", R"(['\q'])", R"(['\ud83d'])", "[np.int64(7]"}) {
    EXPECT_FALSE(parse_list_cell(text, false)) << text;
  }
  EXPECT_THAT(parse_list_cell(R"({'tis,"b, c",NULL,1.10})", true).value().items,
              ElementsAre("'tis", "b, c", "", "1.10"));
  EXPECT_THAT(parse_list_cell("[New York, 12 B]", true).value().items,
              ElementsAre("New York", "12 B"));
  EXPECT_FALSE(parse_list_cell("[a]|[b]", true));
  EXPECT_FALSE(parse_list_cell(R"({"a": 1})", true));
}

class Values : public SourceTest {
 protected:
  static std::string table_of(const Texts& cells) {
    std::string table = "id\tx\n";
    for (std::size_t row = 0; row < cells.size(); ++row) {
      table += fmt::format("{}\t{}\n", row, cells[row]);
    }
    return table;
  }
  static std::string records_of(const Texts& lists) {
    std::string bytes;
    for (std::size_t row = 0; row < lists.size(); ++row) {
      bytes += framed(keyed("id", int_list({std::int64_t(row)})) + keyed("x", lists[row]));
    }
    return bytes;
  }
  template <class Element>
  static std::string archive_of(std::string_view type, const std::vector<Element>& elements) {
    const std::string shape = fmt::format("({},)", elements.size());
    return zip_bytes({{"id.npy", npy_bytes("|u1", shape, std::string(elements.size(), '\1'))},
                      {"x.npy", npy_bytes(type, shape, bytes_of(elements))}});
  }

  /// The feature `x` has these keys.
  Job job_of(std::string_view content, std::string_view keys, std::string_view data = "") const {
    write("train", content);
    return load(fmt::format("train = 'train'\n{}", data),
                fmt::format("id = {{ type = 'number' }}\nx = {{ {} }}", keys));
  }
  Column column_of(std::string_view content, std::string_view keys) {
    return read_all(surveyed(job_of(content, keys))).columns[1];
  }
  static std::vector<RowId> ids_of(const Texts& texts) {
    std::vector<RowId> ids;
    for (const std::string& text : texts) ids.push_back(IdSpace("x").of_text(text));
    return ids;
  }
};

TEST_F(Values, AnIdIsOneInEveryFormat) {
  constexpr std::string_view kId = "type = 'id'";
  const std::vector<RowId> ids = ids_of({"4000000001", "3.5", "0.1", "0.00001"});
  EXPECT_EQ(column_of(table_of({"4000000001.0", "3.5", "0.1", "1e-05"}), kId).ids, ids);
  EXPECT_EQ(column_of(archive_of<double>("<f8", {4000000001, 3.5, 0.1, 1e-5}), kId).ids, ids);
  EXPECT_EQ(
      column_of(records_of({int_list({4000000001}), float_list({3.5, 0.1F, 1e-5F})}), kId).ids,
      ids);
  EXPECT_THAT(refusal(job_of(archive_of<double>("<f8", {0x1p53}), kId)), HasSubstr("below 2^53"));

  EXPECT_EQ(column_of(table_of({"True", "FALSE"}), kId).ids, ids_of({"true", "false"}));
  EXPECT_EQ(column_of(archive_of<char>("|b1", {1, 0}), kId).ids, ids_of({"true", "false"}));
  const Column padded = column_of(records_of({bytes_list({" a"}), bytes_list({" "})}), kId);
  EXPECT_EQ(padded.ids, ids_of({"a"}));
  EXPECT_THAT(padded.lengths, ElementsAre(1, 0));
}

TEST_F(Values, ACrossHasTheSpellingOfItsParts) {
  const Column column =
      column_of("id,a,b\n0,True,7.0\n0,true,7\n0,true,07\n", "type = 'id', cross = ['a', 'b']");
  EXPECT_EQ(column.ids[0], column.ids[1]);
  EXPECT_NE(column.ids[0], column.ids[2]);
}

TEST_F(Values, ListCellsGiveTheIdsOfLists) {
  const std::string table = table_of({"['a', 'b']", "[]", "[1.0, None]", "[deleted]", "{c,d}"});
  const Column plain = column_of(table, "type = 'id'");
  EXPECT_EQ(plain.ids, ids_of({"a", "b", "1", "[deleted]", "{c,d}"}));
  EXPECT_THAT(plain.lengths, ElementsAre(2, 0, 1, 1, 1));
  EXPECT_EQ(column_of(table, "type = 'id', separator = ','").ids,
            ids_of({"a", "b", "1", "deleted", "c", "d"}));
  EXPECT_EQ(column_of(table_of({"['a', 'b']"}), "type = 'id', exact_spelling = true").ids,
            ids_of({"['a', 'b']"}));
  EXPECT_THAT(column_of("id\tx\tw\n0\t['a', 'b']\t[2, 0.5]\n",
                        "type = 'id', separator = ',', weights = 'w'")
                  .numbers,
              ElementsAre(2, 0.5));
  EXPECT_THAT(refusal(job_of(table_of({"[1 2 ... 9]"}), "type = 'id'")), HasSubstr("cut short"));
}

TEST_F(Values, ListCellsGiveNumbersWithAShape) {
  EXPECT_THAT(column_of(table_of({"[0.5, 2]", "[1.  nan]", "{3,4}"}),
                        "type = 'number', shape = [2], on_missing = 9")
                  .numbers,
              ElementsAre(0.5, 2, 1, 9, 3, 4));
  EXPECT_THAT(column_of(table_of({"[[1, 2], [3, 4]]", "", "[5, 6]"}),
                        "type = 'number', shape = [-1, 2], on_missing = 0")
                  .lengths,
              ElementsAre(2, 0, 1));
  EXPECT_THAT(refusal(job_of(table_of({"[1, 2, 3]"}), "type = 'number', shape = [2]")),
              HasSubstr("has 3 values"));
}

TEST_F(Values, RaggedListsOfNumbersAreRefusedAtAnyDepth) {
  for (const char* cell : {"[[1, 2], [3, 4, 5], [6, 7, 8]]", "[1, 2, [3, 4, 5, 6, 7, 8]]",
                           "[[[1, 2], [3, 4]], [[5], [6, 7, 8]]]"}) {
    EXPECT_THAT(refusal(job_of(table_of({cell}), "type = 'number', shape = [2, 2, 2]")),
                HasSubstr("has lists of unequal length or depth"));
  }
  EXPECT_THAT(
      column_of(table_of({"[[], [1, 2], []]"}), "type = 'number', shape = [-1, 2], on_missing = 9")
          .numbers,
      ElementsAre(9, 9, 1, 2, 9, 9));
}

TEST_F(Values, AClassIsOneInEverySpelling) {
  const std::string table = table_of({"7.0", "7", "TRUE", "True", "007"});
  const Job job = surveyed(job_of(table, "type = 'class'"));
  EXPECT_THAT(class_names(job.features[1]), ElementsAre("007", "7", "true"));
  EXPECT_THAT(read_all(job).columns[1].classes, ElementsAre(1, 1, 2, 2, 0));
  EXPECT_THAT(column_of(table, "type = 'class', names = ['True', '7.00', '007']").classes,
              ElementsAre(1, 1, 0, 0, 2));
  EXPECT_THAT(column_of(table, "type = 'class', exact_spelling = true").classes,
              ElementsAre(2, 1, 3, 4, 0));
  EXPECT_THAT(refusal(job_of(table, "type = 'class', names = ['7', '7.0']")),
              HasSubstr("exact_spelling = true"));
  EXPECT_THAT(column_of(records_of({float_list({3.5}), bytes_list({"Ko\u0308ln"}), int_list({1})}),
                        "type = 'class', values = { '3.50' = 0, 'K\u00F6ln' = 1, True = 2 }")
                  .classes,
              ElementsAre(0, 1, 2));
}

TEST_F(Values, ALabelThatIsNearlyAClassIsRefused) {
  const std::vector<double> labels{0, 1 + 1e-12};
  EXPECT_THAT(refusal(job_of(archive_of("<f8", labels), "type = 'class', count = 2")),
              HasSubstr("1.000000000001"));
  write("id.idx", idx_bytes(IdxType::u8, {2}, std::array{0.0, 1.0}));
  write("x.idx", idx_bytes(IdxType::f64, {2}, labels));
  EXPECT_THAT(refusal(load("train = { id = 'id.idx', x = 'x.idx' }",
                           "id = { type = 'number' }\nx = { type = 'class', count = 2 }")),
              HasSubstr("1.000000000001"));
}

TEST_F(Values, APassthroughKeepsADoublesDigits) {
  EXPECT_EQ(column_of(archive_of<double>("<f8", {1700000000.25}), "type = 'passthrough'")
                .cells.at(0)
                .value,
            "1700000000.25");
}

TEST_F(Values, AHoldoutsKeyIsOneInEverySpelling) {
  Texts plain;
  Texts of_pandas;
  Texts lists;
  for (std::int64_t user = 4'000'000'000; plain.size() < 100; ++user) {
    plain.push_back(std::to_string(user));
    of_pandas.push_back(plain.back() + ".0");
    lists.push_back(int_list({user}));
  }
  const auto held = [&](const std::string& content, std::string_view keys,
                        const std::string& more = "") {
    const Job job = job_of(content, keys, "holdout = { fraction = 0.5, key = 'x' }\n" + more);
    return read_all(surveyed(job), Split::eval).columns[0].numbers;
  };
  const std::vector<float> rows = held(table_of(plain), "type = 'id'");
  EXPECT_EQ(held(table_of(of_pandas), "type = 'id'"), rows);
  EXPECT_EQ(held(records_of(lists), "type = 'id'"), rows);
  EXPECT_EQ(held(table_of(plain), "type = 'number'"), rows);
  EXPECT_EQ(held(table_of(plain), "type = 'id'", "exact_spelling = true"), rows);
  EXPECT_NE(held(table_of(of_pandas), "type = 'id'", "exact_spelling = true"), rows);
}

TEST_F(Values, LargeNumbersKeepTheirDifferences) {
  constexpr std::int64_t kNow = 1'700'000'001;
  for (const std::string& content :
       {table_of({"1700000001", "1700000002", "1700000005"}),
        records_of({int_list({kNow}), int_list({kNow + 1}), int_list({kNow + 4})}),
        archive_of<std::int64_t>("<i8", {kNow << 22, (kNow << 22) + 1, (kNow << 22) + 4}),
        archive_of<double>("<f8", {kNow, kNow + 0.125, kNow + 0.5})}) {
    const Job job = surveyed(job_of(content, "type = 'number', normalize = 'min_max'"));
    EXPECT_THAT(read_all(job).columns[1].numbers, ElementsAre(0, 0.25, 1));
    const Learnt stored = job_from_json(to_json(job), "a copy").features[1].learnt.value();
    EXPECT_TRUE(stored.in_doubles);
    EXPECT_EQ(stored.offsets, job.features[1].learnt.value().offsets);
  }
  const std::string gappy =
      records_of({int_list({kNow}), int_list({}), int_list({kNow + 1}), int_list({kNow + 8})});
  const std::string keys = "type = 'number', normalize = 'min_max', on_missing = ";
  EXPECT_THAT(column_of(gappy, keys + "'mean'").numbers, ElementsAre(0, 0.375, 0.125, 1));
  EXPECT_THAT(column_of(gappy, keys + "'median', transform = 'log1p', divide_by = 3").numbers,
              ElementsAre(0, FloatNear(0.125, 1e-4), FloatNear(0.125, 1e-4), 1));
}

TEST_F(Values, SeriesHaveOneSpellingAndKeepTheirDifferences) {
  write("train", "shop,id,x\n7,0,1700000001\n7.0,0,1700000002\n7,0,1700000005\n");
  const Job job = surveyed(load("train = 'train'\nwindow = { length = 2, group_by = 'shop' }",
                                "id = { type = 'number', rows = 'last' }\n"
                                "x = { type = 'number', normalize = 'min_max' }\n"
                                "y = { type = 'number', from = 'id', rows = 'future' }"));
  EXPECT_THAT(read_all(job).columns[1].numbers, ElementsAre(0, 0.25));
}

TEST_F(Values, OtherNumbersStayInFloats) {
  for (const std::vector<double>& values : std::vector<std::vector<double>>{
           {1, 2}, {1.6e9, 1.7e9}, {1'700'000'001, 1'700'000'001}, {0.3, 0.1 + 0.2}}) {
    const Job job =
        surveyed(job_of(archive_of("<f8", values), "type = 'number', normalize = 'standard'"));
    EXPECT_FALSE(job.features[1].learnt.value().in_doubles) << values[0];
  }
}

}  // namespace
}  // namespace holdfast::values_test
