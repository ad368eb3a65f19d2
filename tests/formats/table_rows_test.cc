#include <fmt/format.h>
#include <gmock/gmock.h>

#include "data/limits.h"
#include "tests/formats/reading.h"
#include "tests/support/idx.h"

namespace holdfast::table_rows_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

const std::vector<Key> kKeys{number_key("a"), number_key("b")};

std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  for (std::size_t i = 0; i < count; ++i) result += text;
  return result;
}

std::vector<std::string> warnings_of(std::string bytes) {
  const DataFile file = file_of(std::move(bytes));
  const DataSpec data;
  return open_records(file, data)->warnings();
}

/// Shops with their sales, and then the sums of those under `label`.
std::string sales(int rows, std::string_view label, std::size_t padding = 0) {
  std::string text = "shop,a,b\n";
  std::int64_t units = 0;
  std::int64_t cents = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    units += row % 7;
    cents += 100 + (row * 37 % 900);
    text += fmt::format("{:s<{}},{},{:.2f}\n", "s", padding + 1, row % 7,
                        static_cast<double>(100 + (row * 37 % 900)) / 100);
  }
  return text + fmt::format("{},{},{:.2f}\n", label, units, static_cast<double>(cents) / 100);
}

TEST(TableRows, OfTotalsArePassedOverWhateverTheirLabel) {
  for (const char* label : {"Total", "All", "Summe", ""}) {
    for (const int rows : {10, 99, 100, 3000}) {
      SCOPED_TRACE(fmt::format("{} after {}", label, rows));
      const std::string text = sales(rows, label) + repeated(",,\r\n", 2000);
      EXPECT_THAT(read_all(text, kKeys), SizeIs(rows));
      EXPECT_THAT(read_all(text, kKeys, {}, 9), SizeIs(rows));
      EXPECT_THAT(read_all(gzipped(text), kKeys), SizeIs(rows));
      EXPECT_THAT(warnings_of(text), ElementsAre(HasSubstr("data.totals = false")));
    }
  }
  EXPECT_THAT(
      read_all("shop;a;b\n" + repeated("s;950;0,5\ns;1.250;1,5\n", 5) + ";11.000;10\n", kKeys),
      SizeIs(10));
}

TEST(TableRows, OfTotalsAreFoundInLargeFiles) {
  for (const std::size_t padding : {1000, 16'000}) {
    const DataFile file = file_of(sales(4500, "All", padding));
    const DataSpec data;
    const auto table = open_records(file, data);
    EXPECT_EQ(file.size() > kMostCheckedBytes, padding > 1000);
    EXPECT_THAT(table->warnings(), ElementsAre(HasSubstr("totals")));
    EXPECT_THAT(read_all(*table, kKeys, 5), SizeIs(4500));
  }
}

TEST(TableRows, ThatOnlyMayBeTotalsAreSettledByAKey) {
  const std::string text = "a,b\n1,2\n2,4\n3,6\n6,12\n";
  EXPECT_THAT(read_all(text, kKeys).back(), AllOf(HasSubstr("line 5"), HasSubstr("data.totals")));
  EXPECT_EQ(read_all(text, kKeys, {.totals = false}).back(), "6|12");
  EXPECT_EQ(read_all(text, kKeys, {.totals = true}).back(), "3|6");
  EXPECT_THAT(read_all("c,a,b\nTotal,1,1\nx,2,2\nTotal,1.5,1.5\n\n", kKeys),
              ElementsAre("1|1", "2|2", HasSubstr("line 4: it looks like a row of totals")));
}

TEST(TableRows, ThatAreLargeOrHoldASumByChanceAreExamples) {
  for (const std::string& text :
       {"a,b\n" + repeated("1,2\n", 500) + "900,4000\n", std::string("a,b\n1,5\n2,5\n3,5\n6,5\n"),
        std::string("a,b\n1,1\n2,2\n3,3\n"), std::string("a,b\n1,1\n-1,0\n2,1\n3,0\n5,0\n"),
        "a,b\n" + repeated("1,1\n-1,-1\n", 9) + "1,1\n1,1\n"}) {
    EXPECT_THAT(read_all(text, kKeys), SizeIs(std::ranges::count(text, '\n') - 1));
    EXPECT_THAT(read_all(text, kKeys).back(), HasSubstr("|"));
    EXPECT_THAT(warnings_of(text), IsEmpty());
  }
  EXPECT_THAT(read_all(sales(20, "All"), kKeys, {.literal = true}), SizeIs(21));
}

TEST(TableRows, AreAllRecordsForPrediction) {
  const TableSpec every{.reads_every_row = true};
  const std::string text = "a,b\n,\n1,2\n\n\"\",\"\"\n3,4\n,\n\n";
  EXPECT_THAT(read_all(text, kKeys), ElementsAre("1|2", "3|4"));
  EXPECT_THAT(read_all(text, kKeys, every), ElementsAre("-|-", "1|2", "-|-", "3|4", "-|-"));
  EXPECT_THAT(read_all(",\n1,2\n", kKeys, {.columns = {"a", "b"}, .reads_every_row = true}),
              ElementsAre("-|-", "1|2"));
  EXPECT_THAT(read_all(sales(20, "All"), kKeys, every), SizeIs(21));
  for (const char* line_end : {"\n", "\r\n", "\r"}) {
    const std::string column = fmt::format("a{0}{0}1{0}\"\"{0}{0}2{0}{0}", line_end);
    for (std::uint64_t blocks = 1; blocks < column.size(); ++blocks) {
      EXPECT_THAT(read_all(column, {number_key("a")}, every, blocks),
                  ElementsAre("-", "1", "-", "-", "2"));
    }
  }
}

TEST(TableRows, AreReadAsRAndNumpyWriteThem) {
  for (const char* text : {
           "\"a\"\t\"b\"\n\"1\"\t0.5\t7\n\"2\"\t1.5\t8\n",
           "\"a\" \"b\"\n\"first row\" 0.5 7\n\"second\" 1.5 8\n",
           "\"a\",\"b\"\n\"1\",0.5,7\n\"2\",1.5,8\n",
           "a\tb\nBRCA1\t0.5\t7\nTP53\t1.5\t8\n",
           "a b\n0.5 7\n1.5 8\n",
           "# a b\n5.000e-01 7.000e+00\n1.500e+00 8.000e+00\n",
           "    a   b\n  0.5   7\n  1.5   8\n",
       }) {
    EXPECT_THAT(read_all(text, kKeys), ElementsAre("0.5|7", "1.5|8")) << text;
  }
  EXPECT_THAT(read_all("0.5 7\n1.5 8\n", kKeys, {.columns = {"a", "b"}}),
              ElementsAre("0.5|7", "1.5|8"));
  EXPECT_THAT(warnings_of("a\tb\nBRCA1\t0.5\t7\n"), ElementsAre(HasSubstr("row names")));
}

TEST(TableRows, AreNotShiftedOrCutOnAGuess) {
  const auto too_wide = HasSubstr("it has 3 cells, not 2");
  EXPECT_THAT(read_all("a,b\n1,5,7\n2,5,8\n", kKeys), ElementsAre(too_wide, too_wide));
  EXPECT_THAT(read_all("a\tb\n0.5\t5\t7\n1.5\t5\t8\n", kKeys), ElementsAre(too_wide, too_wide));
  EXPECT_THAT(read_all("room name\nRoom 1\nRoom 2\n", {category_key("room name")}),
              ElementsAre("Room 1", "Room 2"));
}

TEST(TableRows, HaveQuotesAsSparkEscapesThem) {
  const std::vector<Key> keys{category_key("a"), category_key("b")};
  const std::string start = "a,b\n" + repeated("x,y\n", 200);
  const std::vector<std::pair<std::string, std::string>> cells{
      {R"("a 5\" disk")", R"(a 5" disk)"},
      {R"("5\"")", R"(5")"},
      {R"("\"so\", he said")", R"("so", he said)"},
      {R"("\\\"")", R"(\")"},
      {R"("C:\")", R"(C:\)"},
      {R"("{""k"": ""\""""}")", R"({"k": "\""})"}};
  for (const auto& [cell, text] : cells) {
    const Transcript rows = read_all(start + cell + ",1\n\"z\",2\n", keys, {}, 3);
    EXPECT_THAT(Transcript(rows.begin() + 200, rows.end()), ElementsAre(text + "|1", "z|2"));
  }
  const std::string lines = start + "\"one\\\"\ntwo\",1\n";
  EXPECT_EQ(read_all(lines, keys, {.escape = '\\'}).back(), "one\"\ntwo|1");
  EXPECT_THAT(read_all(start + R"("a 5\" disk",1)", keys, {.literal = true}).back(),
              HasSubstr("quotes do not match"));
}

TEST(TableRows, BelowTheNumberedHeaderOfPandasTakeTheJobsNames) {
  TableSpec spec{.columns = {"a", "b", "c"}};
  EXPECT_THAT(read_all("0,1,2\n3.5,4,5\n", kKeys, spec), ElementsAre("3.5|4"));
  EXPECT_THAT(read_all(",0,1,2\n0,3.5,4,5\n", kKeys, spec), ElementsAre("3.5|4"));
  EXPECT_THAT(refusal_of("0,1,2\n3,4,5\n", kKeys, spec), HasSubstr("data.header"));
  spec.header = false;
  EXPECT_THAT(read_all("0,1,2\n3,4,5\n", kKeys, spec), ElementsAre("0|1", "3|4"));
  EXPECT_THAT(read_all("0,1,2\n3.5,4,5\n", kKeys, {.columns = spec.columns, .literal = true}),
              SizeIs(2));
}

TEST(TableRows, MayHaveACellThatSpansManyBlocks) {
  const std::string rows = repeated("1,2,n\n", 30'000);
  for (const char* opening : {"Dear all,\n", "\n"}) {
    const std::string letter = opening + repeated("a line, with a \"\"word\"\" in it\n", 10'000);
    const std::string text =
        fmt::format("a,b,note\n{0}3,4,\"{1}\"\n{0}5,6,\"p\nq\"\n", rows, letter);
    const Transcript whole = read_all(text, kKeys);
    ASSERT_THAT(whole, SizeIs(60'002));
    for (const std::uint64_t blocks : {2, 7, 23}) {
      EXPECT_TRUE(read_all(text, kKeys, {}, blocks) == whole) << blocks;
    }
  }
}

TEST(TableRows, HaveALimitOnColumns) {
  for (const char separator : {',', ';'}) {
    const std::string rest = std::string(kMaxTableColumns - 1, separator) + '\n';
    EXPECT_THAT(refusal_of(fmt::format("a{0}b{1}1{0}2{1}", separator, rest), kKeys),
                HasSubstr("line 1: it has more than the limit of 262,144 columns"));
    EXPECT_THAT(read_all(fmt::format("a{0}b{1}1{0}2{1}", separator, rest.substr(1)), kKeys),
                ElementsAre("1|2"));
  }
}

}  // namespace
}  // namespace holdfast::table_rows_test
