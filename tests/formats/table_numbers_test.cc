#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "data/formats/numbers.h"
#include "tests/formats/reading.h"
#include "tests/support/idx.h"

namespace holdfast::table_numbers_test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

using Cells = std::vector<std::string>;

/// The cells are column b, in quotes.
std::string table_of(const Cells& cells, char separator) {
  std::string text = fmt::format("a{}b\n", separator);
  for (const std::string& cell : cells) text += fmt::format("x{}\"{}\"\n", separator, cell);
  return text;
}

Transcript column_of(const Cells& cells, char separator = ',', const TableSpec& spec = {}) {
  return read_all(table_of(cells, separator), {number_key("b")}, spec);
}

Cells many_then(const std::string& cell, std::size_t count, const Cells& rest) {
  Cells cells(count, cell);
  cells.insert(cells.end(), rest.begin(), rest.end());
  return cells;
}

const auto kAsksForTheMark = HasSubstr("data.decimal");

TEST(TableNumbers, AreReadAsSpreadsheetsShowThem) {
  const std::vector<std::pair<std::string, std::string>> cells{{"1,098.31", "1098.31"},
                                                               {"1.098,31", "1098.31"},
                                                               {"1\u00A0098,5", "1098.5"},
                                                               {"1'098.5", "1098.5"},
                                                               {"1 098", "1098"},
                                                               {"1,234,567", "1234567"},
                                                               {"1.234.567", "1234567"},
                                                               {"12,34,567", "1234567"},
                                                               {"12,5", "12.5"},
                                                               {"90%", "0.9"},
                                                               {"-7,5 %", "-0.075"},
                                                               {"$34.81", "34.81"},
                                                               {"-$5", "-5"},
                                                               {"$-5", "-5"},
                                                               {"$52,000", "52000"},
                                                               {"12,50\u00A0€", "12.5"},
                                                               {"($1,200.00)", "-1200"},
                                                               {" $ (3.50)", "-3.5"},
                                                               {" $-   ", "0"},
                                                               {"\u22121,200.5", "-1200.5"},
                                                               {"Yes", "1"},
                                                               {"no", "0"},
                                                               {"t", "1"},
                                                               {"f", "0"}};
  for (const auto& [cell, value] : cells) {
    for (const char separator : {',', ';', '\t'}) {
      EXPECT_THAT(column_of({cell}, separator), ElementsAre(value)) << cell << separator;
    }
  }
  for (const char* cell : {"12 kg", "5-", "0x10", "1e", "+-1", "--1", "$5%", "1,23,4", "1.2.3",
                           "1,234.5.6", "1e3%", "$", "-", "(5"}) {
    EXPECT_THAT(column_of({cell}), ElementsAre(HasSubstr("is not a number"))) << cell;
  }
}

TEST(TableNumbers, AreRefusedWhereTheirColumnLeavesADoubt) {
  EXPECT_THAT(column_of({"0.4", "T"}), ElementsAre("0.4", HasSubstr("\"T\"")));
  EXPECT_THAT(column_of(many_then("0", 200, {"T", "0.4"})), Contains(HasSubstr("\"T\"")));
  EXPECT_THAT(column_of({"85", "90%"}), ElementsAre("85", HasSubstr("percent sign")));
  EXPECT_THAT(column_of({"0.85", "90%"}), ElementsAre("0.85", "0.9"));
  EXPECT_THAT(column_of({"$5", "5 €"}), testing::Each(HasSubstr("another currency")));
  EXPECT_THAT(column_of(many_then("0.5", 200, {"12,5"})).back(), HasSubstr("a decimal comma"));
}

TEST(TableNumbers, TakeTheMeaningOfAMarkFromTheirColumn) {
  EXPECT_THAT(column_of({"0,5", "1,234", "1.234"}, ';'), ElementsAre("0.5", "1.234", "1234"));
  EXPECT_THAT(column_of({"0.5", "1,234", "1.234"}), ElementsAre("0.5", "1234", "1.234"));
  EXPECT_THAT(column_of({"950", "1,251"}), ElementsAre("950", "1251"));
  EXPECT_THAT(column_of({"950", "12.000"}, ';'), ElementsAre("950", "12000"));
  EXPECT_THAT(column_of({"12.000", "3.125"}, '\t'), ElementsAre("12", "3.125"));
  EXPECT_THAT(column_of({"1,234"}), ElementsAre(kAsksForTheMark));
  EXPECT_THAT(column_of({"1.234"}, ';'), ElementsAre(kAsksForTheMark));
  EXPECT_THAT(column_of({"1,234", "1.234"}, ';', {.decimal = ','}), ElementsAre("1.234", "1234"));
  EXPECT_THAT(read_all("a\tb\n0,5\t12.000\n", {number_key("b")}), ElementsAre("12000"));
}

TEST(TableNumbers, NeverLoseTheirThousandsBesideAWholeNumber) {
  for (const char separator : {',', '\t'}) {
    EXPECT_THAT(column_of({"950", "12.000"}, separator), ElementsAre("950", kAsksForTheMark));
    EXPECT_THAT(column_of(many_then("950", 5000, {"12.000"}), separator).back(), kAsksForTheMark);
    const std::string falling = table_of(many_then("12.000", 5000, {"950"}), separator);
    for (const std::string& bytes : {falling, gzipped(falling)}) {
      EXPECT_THAT(refusal_of(bytes, {number_key("b")}, {}, 7),
                  AllOf(HasSubstr("line 5002"), kAsksForTheMark));
    }
    EXPECT_THAT(
        refusal_of(table_of(many_then("12.000", 5000, {"0,5"}), separator), {number_key("b")}),
        kAsksForTheMark);
  }
  // A version number says nothing of the prices beside it.
  EXPECT_THAT(read_all("a\tb\n1.2\t950\n1.3\t12.000\n", {number_key("b")}),
              ElementsAre("950", kAsksForTheMark));
}

TEST(TableNumbers, FindTheirMarkBeyondTheFirstRows) {
  EXPECT_EQ(column_of(many_then("12.000", 5000, {"950"}), ';').front(), "12000");
  EXPECT_EQ(column_of(many_then("12.000", 300'000, {"0.5"}), ';').front(), "12");
  EXPECT_EQ(column_of(many_then("5", 5000, {"1.250", "0.125"})).at(5000), "1.25");
}

TEST(TableNumbers, MeanWhatTheyDidInTraining) {
  EXPECT_THAT(column_of({"12.000"}, '\t', {.learnt_decimals = ","}), ElementsAre("12000"));
  EXPECT_THAT(read_all("b\n12.000\n", {number_key("b")}, {.learnt_decimals = ","}),
              ElementsAre("12000"));
  EXPECT_THAT(column_of({"1,250"}, ',', {.learnt_decimals = "."}), ElementsAre("1250"));
  EXPECT_THAT(column_of({"1.250"}, '\t', {.learnt_decimals = ".,"}), ElementsAre(kAsksForTheMark));
  // A program's request to a model that was trained on a German sheet.
  EXPECT_THAT(read_all("a,b\n0.5,1.234\n", {number_key("b")}, {.learnt_decimals = ","}),
              ElementsAre("1.234"));
  EXPECT_THAT(column_of({"1.234"}, ',', {.learnt_decimals = ","}), ElementsAre(kAsksForTheMark));
}

TEST(TableNumbers, AreDoublesForAKeyThatTakesThem) {
  const DataFile file = file_of("b\n0.1\n1700000001.25\n\"$1,700,000,001\"\nNA\n");
  const DataSpec data;
  const std::vector<Key> keys{{.name = "b", .takes_doubles = true}};
  const auto table = open_records(file, data);
  const auto reader = table->read({}, keys);
  Record record;
  for (const std::vector<double>& wanted :
       {std::vector{0.1}, {1'700'000'001.25}, {1'700'000'001.0}, {}}) {
    ASSERT_EQ(reader->next(record), RecordReader::Found::record);
    EXPECT_EQ(record.fields[0].doubles, wanted);
    EXPECT_EQ(record.fields[0].size(), wanted.size());
  }
}

TEST(TableNumbers, AreRoundedOnce) {
  // As a double it lies just halfway between 1 and the next float.
  EXPECT_THAT(column_of({"1.00000005960464477539062500001"}), ElementsAre("1.0000001"));
}

TEST(TableNumbers, AreMissingWhereAUsualWordStands) {
  for (const char* word : {"NA", "N/A", "n/a", "NULL", "\\N", "#N/A", "None", "NaN", "<NA>"}) {
    EXPECT_THAT(column_of({"2", word}), ElementsAre("2", "-")) << word;
    EXPECT_TRUE(std::isnan(parse_cell(word, DecimalMark::point).value_or(0))) << word;
  }
  EXPECT_THAT(column_of({"?"}), ElementsAre(HasSubstr("data.missing")));
  EXPECT_THAT(read_all("a,b\nNA,1\nNone,2\n", {category_key("a")}), ElementsAre("NA", "None"));
}

TEST(TableNumbers, AreComparedWithMarkersAsNumbers) {
  const TableSpec spec{.missing = {"-999", "99999999"}};
  EXPECT_THAT(
      column_of({"-999", "-999.0", "-9.99e2", "-999.5", "99999999.00", "100000000"}, ',', spec),
      ElementsAre("-", "-", "-", "-999.5", "-", "100000000"));
  EXPECT_THAT(read_all("a,b\n-999.0,1\n-0999,2\n", {category_key("a")}, spec),
              ElementsAre("-", "-0999"));
}

TEST(TableNumbers, TellTheTextNaFromNoValueAsRDoes) {
  const std::vector<Key> keys{category_key("region"), number_key("x")};
  const std::string rows = "\"NA\",NA\nNA,1\n";
  EXPECT_THAT(read_all("\"region\",\"x\"\n" + rows, keys), ElementsAre("NA|-", "-|1"));
  EXPECT_THAT(read_all("region,x\n" + rows, keys, {.missing = {"NA"}}), ElementsAre("NA|-", "-|1"));
  // Quotes say nothing where every cell has them, or only the header.
  EXPECT_THAT(read_all("region,x\n\"NA\",\"1\"\n", keys, {.missing = {"NA"}}), ElementsAre("-|1"));
  EXPECT_THAT(read_all("\"region\",\"x\"\nNA,1\nEU,2\n", keys), ElementsAre("NA|1", "EU|2"));
}

TEST(TableNumbers, KeepTheirFirstMeaningIfTheyAreLiteral) {
  const TableSpec spec{.missing = {"-999"}, .literal = true};
  EXPECT_THAT(column_of({"950", "12.000", "-999.0", "nan", "NA", "$5"}, '\t', spec),
              ElementsAre("950", "12", "-999", "nan", HasSubstr("data.literal"),
                          HasSubstr("data.literal")));
  EXPECT_THAT(
      read_all("a,b\n\"NA\",1\n", {category_key("a")}, {.missing = {"NA"}, .literal = true}),
      ElementsAre("-"));
}

}  // namespace
}  // namespace holdfast::table_numbers_test
