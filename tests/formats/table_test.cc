#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "core/base/random.h"
#include "data/formats/numbers.h"
#include "data/formats/row_reader.h"
#include "data/limits.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"
#include "tests/support/idx.h"

namespace holdfast::table_test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<Key> kKeys{category_key("city"), number_key("mean_rain"), number_key("days")};
const Transcript kClean{"Köln|12.5|3", "Oslo|-0.25|-", "Bern|1200|7"};
const TableSpec kNamed{.columns = {"city", "mean_rain", "days"}};

std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  for (std::size_t i = 0; i < count; ++i) result += text;
  return result;
}

TEST(Table, GivesTheCleanResultHoweverItWasSaved) {
  const std::string header = "city,mean_rain,days\n";
  const std::string rows = "Köln,12.5,3\nOslo,-0.25,\nBern,1200,7\n";
  const std::u16string wide =
      u"city\tmean_rain\tdays\r\nKöln\t12.5\t3\r\nOslo\t-0.25\t\r\nBern\t1200\t7";
  const std::vector<std::pair<std::string, std::string>> files{
      {"clean", header + rows},
      {"gzip", gzipped(header + rows)},
      {"CRLF", "city,mean_rain,days\r\nKöln,12.5,3\r\nOslo,-0.25,\r\nBern,1200,7\r\n"},
      {"CR", "city,mean_rain,days\rKöln,12.5,3\rOslo,-0.25,\rBern,1200,7\r"},
      {"no last line end", header + rows.substr(0, rows.size() - 1)},
      {"BOM", "\uFEFF\"city\",mean_rain,days\n" + rows},
      {"UTF-16", utf16_bytes(u"\uFEFF" + wide)},
      {"UTF-16, big-endian", utf16_bytes(u"\uFEFF" + wide, true)},
      {"UTF-16, gzip", gzipped(utf16_bytes(u"\uFEFF" + wide))},
      {"accents apart", header + "Ko\u0308ln,12.5,3\nOslo,-0.25,\nBern,1200,7\n"},
      {"decimal commas", "city;mean_rain;days\nKöln;12,5;3\nOslo;-0,25;\nBern;1200,000;7\n"},
      {"semicolons", "city;mean_rain;days\nKöln;12.5;3\nOslo;-0.25;\nBern;1200;7\n"},
      {"Excel's hint", "sep=;\r\ncity;mean_rain;days\nKöln;12.5;3\nOslo;-0.25;\nBern;1200;7\n"},
      {"pipes", "city|mean_rain|days\nKöln|12.5|3\nOslo|-0.25|\nBern|1200|7\n"},
      {"comma and space",
       "city, mean_rain, days\n\"Köln\" , 12.5, 3\nOslo, -0.25, \nBern, 1200, 7"},
      {"quotes", header + "\"Köln\",\"12.5\",\" 3\"\n\"Oslo\",\"-0.25\",\"\"\nBern,1200,\"7\""},
      {"spellings", header + "Köln,1.25e1,+3\nOslo,\u22120.25,\nBern,1200.0,7\n"},
      {"header as words", " City ,Mean Rain,DAYS\n" + rows},
      {"header on two lines", "city,\"mean\r\nrain\",days\n" + rows},
      {"numpy.savetxt", "# " + header + rows},
      {"reordered", "days,note,mean_rain,city\n3,a,12.5,Köln\n,b,-0.25,Oslo\n7,c,1200,Bern\n"},
      {"row numbers", ",city,mean_rain,days\n0,Köln,12.5,3\n1,Oslo,-0.25,\n2,Bern,1200,7\n"},
      {"blank rows", "\n" + header + "Köln,12.5,3\n\n  \nOslo,-0.25,\nBern,1200,7\n,,\n,,\n\n"},
      {"title", "Rain report\n\n" + header + rows},
      {"padded title", "Rain report,,\n,,\nPlace,Values,\n" + header + rows},
      {"remarks", "# Exported: May 1, 2024\n# Source: Oslo\n" + header + rows},
      {"last separators", "city,mean_rain,days,\nKöln,12.5,3,\nOslo,-0.25,,\nBern,1200,7,\n"},
      {"last separators in rows", header + "Köln,12.5,3,\nOslo,-0.25,,\nBern,1200,7,\n"},
      {"joined files", header + "Köln,12.5,3\n\uFEFF" + header + "Oslo,-0.25,\nBern,1200,7\n"},
  };
  for (const auto& [name, bytes] : files) {
    SCOPED_TRACE(name);
    EXPECT_EQ(read_all(bytes, kKeys), kClean);
    EXPECT_EQ(read_all(bytes, kKeys, kNamed), kClean);
    EXPECT_EQ(read_all(bytes, kKeys, {}, bytes.size()), kClean);
  }
}

TEST(Table, TakesItsNamesFromTheJob) {
  EXPECT_EQ(read_all("Köln\t12.5\t3\nOslo\t-0.25\t\nBern\t1200\t7\n", kKeys, kNamed), kClean);
  EXPECT_EQ(read_all("Köln;12,5;3\nOslo;-0,25;\nBern;1200;7\n", kKeys, kNamed), kClean);
  EXPECT_EQ(read_all("Ort,Regen,Tage\nKöln,12.5,3\nOslo,-0.25,\nBern,1200,7", kKeys, kNamed),
            kClean);
  TableSpec spec = kNamed;
  spec.comment = "|";
  spec.missing = {"?"};
  EXPECT_EQ(read_all("|\"a, b\nKöln, 12.5, 3\nOslo, -0.25, ?\n|c\nBern, 1200, 7\n\n", kKeys, spec),
            kClean);
}

TEST(Table, NeverTakesAFirstRecordForATitleOrAHeader) {
  EXPECT_THAT(read_all("Köln,,\nOslo,1,2\nBern,3,4\n", kKeys, kNamed),
              ElementsAre("Köln|-|-", "Oslo|1|2", "Bern|3|4"));
  EXPECT_THAT(read_all("Köln,dry,1\nOslo,1,2\n", kKeys, kNamed),
              ElementsAre(HasSubstr("line 1: column \"mean_rain\" holds \"dry\""), "Oslo|1|2"));
}

TEST(Table, SaysWhenItsColumnsCannotBeNamed) {
  EXPECT_THAT(refusal_of("Köln,1,2\nOslo,3,4\n", kKeys),
              AllOf(HasSubstr("no header"), HasSubstr("data.columns")));
  EXPECT_THAT(read_all("Köln,1,2\nOslo,3,4\n", {number_key("column_3")}), ElementsAre("2", "4"));
  EXPECT_THAT(refusal_of("Köln,1\nOslo,3\n", kKeys, kNamed),
              HasSubstr("has 2 cells in a row, but data.columns names 3"));
  EXPECT_THAT(refusal_of("days,City,CITY\n1,a,b\n", kKeys), HasSubstr("columns 2 and 3"));
  EXPECT_THAT(read_all("City,city\na,b\n", {category_key("city")}), ElementsAre("b"));
}

TEST(Table, KnowsHeadersOfNumbers) {
  EXPECT_THAT(read_all("0,1,2\n5,6,7\n", {number_key("2")}), ElementsAre("7"));
  EXPECT_THAT(read_all("land,2019,2020,2021\nPeru,1,2,3\n", {number_key("2020")}),
              ElementsAre("2"));
  EXPECT_THAT(read_all("a,7,9\nb,1,2\n", {number_key("9")}, {.header = true}), ElementsAre("2"));
}

TEST(Table, ReadsQuotedCells) {
  const std::vector<Key> keys{category_key("a"), category_key("b")};
  EXPECT_THAT(read_all("a,b\n\"x, \"\"y\"\"\",\"1\r\n2\"\n5\" nail,\"\"\"\"\n", keys),
              ElementsAre("x, \"y\"|1\n2", "5\" nail|\""));
  EXPECT_THAT(read_all("a\tb\n\"Hi\" she said\tx\n\"open\ty\nz\t\"\n", keys),
              ElementsAre("\"Hi\" she said|x", "\"open|y", "z|\""));
  EXPECT_THAT(read_all("a,b\nv,w\n\"x \"y\"\",z\n", keys),
              ElementsAre("v|w", HasSubstr("line 3: a cell's quotes do not match")));
  EXPECT_THAT(refusal_of("a,b\nv,w\n\"x,1\ny,2\n\"z\",3\n", keys),
              HasSubstr("/data/sample, line 3: a quote opens and is not properly closed"));
}

TEST(Table, StrayQuotesInTsvNeverJoinRows) {
  const std::vector<Key> keys{category_key("a"), category_key("b")};
  const std::string rows = "1\t\"open\r\n2\tx\r\n3\t5\"\r\n";
  EXPECT_THAT(refusal_of("a\tb\r\n" + rows, keys), HasSubstr("line 2: a quote opens"));
  EXPECT_THAT(refusal_of("a\tb\r\n" + repeated("0\tx\r\n", 200) + rows, keys),
              HasSubstr("line 202: a quote opens, and closes only after lines"));
  EXPECT_THAT(read_all("a\tb\n1\t\"two\nlines\"\n", keys), ElementsAre("1|two\nlines"));
}

TEST(Table, SaysThatACommaInANumberNeedsQuotes) {
  EXPECT_THAT(read_all("a,b\nx,1\nx,2\nx,1,234.5\n", {number_key("b")}).back(),
              AllOf(HasSubstr("line 4: it has 3 cells, not 2"), HasSubstr("needs quotes")));
}

TEST(Table, TheShortcutForNumbersGivesTheSameBits) {
  constexpr std::string_view kLetters = "00112233445566778899..,,-+e /:\xB9";
  RandomStream random{RandomKey(1)};
  int shortened = 0;
  for (int trial = 0; trial < 200'000; ++trial) {
    std::string text;
    for (auto i = random.below(11); i > 0; --i) text += kLetters[random.below(kLetters.size())];
    const auto mark = static_cast<DecimalMark>(random.below(3));
    const float number = parse_short_number(text, mark);
    if (std::isnan(number)) continue;
    ++shortened;
    ASSERT_EQ(std::bit_cast<std::uint32_t>(number),
              std::bit_cast<std::uint32_t>(parse_number(text, mark).value_or(NAN)))
        << text;
    ASSERT_EQ(parse_short_number<double>(text, mark), parse_cell<double>(text, {.mark = mark}));
  }
  EXPECT_GT(shortened, 20'000);
}

TEST(Table, WideRowsSplitAlikeWithAndWithoutAQuote) {
  constexpr std::string_view kLetters = ",,\t\t-+ 7a";
  RandomStream random{RandomKey(1)};
  RowSplitter bare;
  RowSplitter quoted;
  for (int trial = 0; trial < 2000; ++trial) {
    const Dialect dialect{.separator = ",\t"[trial % 2]};
    std::string rest(1, dialect.separator);
    for (auto i = random.below(200); i > 0; --i) rest += kLetters[random.below(kLetters.size())];
    const std::string row = "é" + rest;
    const std::string quoted_row = "\"é\"" + rest;
    ASSERT_TRUE(bare.split(row, dialect) && quoted.split(quoted_row, dialect));
    ASSERT_TRUE(std::ranges::equal(bare.cells(), quoted.cells())) << row;
  }
}

TEST(Table, NamesOtherKindsOfText) {
  EXPECT_THAT(refusal_of("[\n[1, 2],\n[3, 4]\n]\n", kKeys), HasSubstr("is JSON"));
  EXPECT_THAT(refusal_of("<!DOCTYPE html>\n<title>404</title>", kKeys), HasSubstr("is HTML"));
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n", kKeys), HasSubstr("LFS"));
}

TEST(Table, NamesOtherWaysToPackOne) {
  const std::string noise = "\1\2\3\4\5\6";
  EXPECT_THAT(refusal_of("\x89HDF" + noise, kKeys), HasSubstr("is HDF5"));
  EXPECT_THAT(refusal_of("Rar!\x1A" + noise, kKeys), HasSubstr("is a RAR archive"));
  EXPECT_THAT(refusal_of(gzipped("a.csv" + std::string(252, 0) + "ustar"), kKeys),
              HasSubstr("is a tar archive"));
}

TEST(Table, NamesTheLineOfDamageInAnyBlock) {
  const std::string text =
      "a,b\r\n\"x\r\ny\",1\r\n" + repeated("x,1\r\n\r\n", 500) + "x\r\nx,2\r\n";
  for (const std::uint64_t blocks : {1, 2, 7, 1000}) {
    EXPECT_EQ(read_all(text, {number_key("b")}, {}, blocks).at(501),
              "line 1004: it has 1 cell, not 2");
  }
}

TEST(Table, RefusesAnEndlessLineAndATornStream) {
  const std::string start = "a,b\n" + repeated("x,1\n", 200);
  EXPECT_THAT(refusal_of(start + std::string(kMaxLineBytes + 1, 'x'), {}),
              HasSubstr("line 202: it is longer than the limit of 16 MiB"));
  const std::string packed = gzipped(start + repeated("y,2\n", 100'000));
  EXPECT_THAT(refusal_of(packed.substr(0, packed.size() - 20), {}),
              AllOf(HasSubstr("is truncated"), HasSubstr("near line")));
}

TEST(Table, ReadsALineBreakThatFirstAppearsDeepInTheFile) {
  // Each line of the quoted cell would pass for a row.
  const std::string cell = repeated("x,2\n", 1000);
  const std::string text = "a,b\n" + repeated("x,1\n", 20'000) + '"' + cell + "\",3\nx,4\n";
  Transcript wanted(20'000, "1");
  wanted.insert(wanted.end(), {"3", "4"});
  for (const std::uint64_t blocks : {1, 50, 333}) {
    EXPECT_EQ(read_all(text, {number_key("b")}, {}, blocks), wanted) << blocks;
  }
}

TEST(Table, RefusesToSplitALongCellWhoseLinesPassForRows) {
  const std::string row = '"' + repeated("x,2\n", RowReader::kLookAheadBytes) + "\",3\n";
  const std::string deep = "a,b\n" + repeated("x,1\n", 20'000) + row;
  EXPECT_THAT(refusal_of(deep, {}, {}, 8),
              AllOf(HasSubstr("line 20002"), HasSubstr("data.split_files = false")));
  EXPECT_EQ(read_all(deep, {number_key("b")}).back(), "3");
  EXPECT_THAT(read_all("a,b\n" + row + row, {number_key("b")}, {}, 8), ElementsAre("3", "3"));
}

TEST(Table, AnyBlocksGiveBackWhatWasWritten) {
  const std::vector<std::string> pieces{"a", "é", " ", ",", ";", "\t", "\"", "\n", "7", "word"};
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    RandomStream random{RandomKey(seed)};
    const char separator = ",;\t"[random.below(3)];
    const std::string line_end = std::array{"\n", "\r\n", "\r"}[random.below(3)];
    std::string text = fmt::format("id{0}left{0}right{1}", separator, line_end);
    Transcript wanted;
    for (std::uint64_t row = random.below(40) + 1; row > 0; --row) {
      text += wanted.emplace_back(std::to_string(row));
      for (int column = 0; column < 2; ++column) {
        std::string cell = "c";
        for (std::uint64_t i = random.below(4); i > 0; --i) {
          cell += pieces[random.below(pieces.size())];
        }
        // In TSV such a cell can pass for rows, and is then refused.
        if (separator == '\t' && cell.find('\n') != std::string::npos) std::erase(cell, '\t');
        wanted.back() += '|' + cell;
        text += separator;
        const bool is_quoted = cell.find_first_of(" ,;\t\"\n") != std::string::npos;
        text += is_quoted ? "\"" : "";
        for (const char letter : cell) text += std::string(letter == '"' ? 2 : 1, letter);
        text += is_quoted ? "\"" : "";
      }
      text += line_end;
    }
    const std::vector<Key> keys{number_key("id"), category_key("left"), category_key("right")};
    ASSERT_EQ(read_all(text, keys, {}, random.below(60) + 1), wanted) << "seed " << seed;
  }
}

}  // namespace
}  // namespace holdfast::table_test
