#include <algorithm>
#include <cmath>

#include "data/features/id_maker.h"
#include "tests/data/source_test.h"

namespace holdfast::ids_test {
namespace {

using testing::IsEmpty;

RowId id(std::string_view space, std::string_view text) { return IdSpace(space).of_text(text); }
RowId crossed(std::string_view space, const std::vector<RowId>& parts) {
  return IdSpace(space).of_combination(parts);
}

class Ids : public SourceTest {
 protected:
  /// The feature `x` with these keys, on a file that has `id` too. It is the last column.
  Job job_of(std::string_view content, std::string_view keys, std::string_view data = "",
             std::string_view others = "") const {
    write("train", content);
    return load(
        fmt::format("train = 'train'\n{}", data),
        fmt::format("id = {{ type = 'number', from = '{}' }}\n{}\nx = {{ type = 'id'{}{} }}",
                    content.starts_with("1 ") ? "label" : "id", others, keys.empty() ? "" : ", ",
                    keys));
  }
  Column column_of(std::string_view content, std::string_view keys = "") {
    return read_all(surveyed(job_of(content, keys))).columns.back();
  }
  static std::string example(const std::string& keys) {
    return framed(keyed("id", int_list({0})) + keys);
  }
};

// These come from the recipe in docs/data.md. Saved models depend on them.
TEST(IdSpace, NeverChanges) {
  const IdSpace space("city");
  EXPECT_EQ(space.of_text("Köln"), 0xE04D70005836EA46U);
  EXPECT_EQ(space.of_text(std::string(300, 'a')), 0x837F62AA1D4C2BD7U);
  EXPECT_EQ(space.of_integer(-7), 0xEF3112D9091B31FCU);
  EXPECT_EQ(space.of_index(~0ULL), 0x4BBB03CF0D92FAEEU);
  EXPECT_EQ(space.of_interval(18, INFINITY), 0x884DCEF27C2518D1U);
  EXPECT_EQ(space.of_combination(std::array<RowId, 2>{1, 2}), 0x5BB302C25D3F5890U);
}

TEST(IdSpace, SpreadsEveryByteEvenly) {
  constexpr int kIds = 1 << 16;
  const IdSpace space("x");
  const auto check = [](const auto& id_of) {
    for (unsigned shift = 0; shift < 64; shift += 8) {
      std::array<double, 256> counts{};
      for (int i = 0; i < kIds; ++i) ++counts[(id_of(i) >> shift) & 255U];
      double chi_square = 0;
      for (const double count : counts) chi_square += (count - 256) * (count - 256) / 256;
      EXPECT_LT(chi_square, 370) << "at bit " << shift;  // Five deviations above the mean.
    }
  };
  check([&](int i) { return space.of_integer(i); });
  check([&](int i) { return space.of_text(fmt::format("{:08x}", i)); });
  check([&](int i) { return space.of_interval(static_cast<float>(i), static_cast<float>(i + 1)); });
  check(
      [&](int i) { return crossed("x", {space.of_integer(i / 256), space.of_integer(i % 256)}); });
}

TEST_F(Ids, ANumberIsOneIdInEveryFormat) {
  const RowId seven = id("x", "7");
  EXPECT_THAT(column_of("id, x\n0, 7\n0,\"7\"\n0,7.0\n0,07\n").ids,
              ElementsAre(seven, seven, seven, id("x", "07")));
  EXPECT_THAT(
      column_of("id,x\n0,7.00\n0,-7.0\n0,7.000\n0,v7.0\n0,1.7.0\n").ids,
      ElementsAre(seven, id("x", "-7"), id("x", "7.000"), id("x", "v7.0"), id("x", "1.7.0")));
  EXPECT_THAT(column_of("id,x\n0,7.0|7\n", "separator = '|'").ids, ElementsAre(seven, seven));
  EXPECT_THAT(column_of("id,x\n0,7.0\n", "exact_spelling = true").ids, ElementsAre(id("x", "7.0")));
  EXPECT_THAT(column_of(example(keyed("x", int_list({7}))) + example(keyed("x", float_list({7}))) +
                        example(keyed("x", bytes_list({"7", " 7"}))))
                  .ids,
              ElementsAre(seven, seven, seven, seven));
  EXPECT_THAT(column_of("1 7:1\n", "from = 'features', space = 'x'").ids, ElementsAre(seven));
}

TEST_F(Ids, FloatsThatCannotBeIdsAreRefused) {
  EXPECT_THAT(refusal(job_of(example(keyed("x", float_list({0.5}))), "exact_spelling = true")),
              HasSubstr("whole and below 2^24"));
  for (const float number : {0x1p24F, INFINITY}) {
    EXPECT_THAT(refusal(job_of(example(keyed("x", float_list({number}))), "")),
                AllOf(HasSubstr("\"x\" holds the float"), HasSubstr("boundaries")));
  }
}

TEST_F(Ids, EachKeyIsAFieldAndASpace) {
  const std::string table = "id,A,b\n0,k,k\n0,,m\n0,,\n";
  const Column column = column_of(table, "from = ['a', 'b']");
  EXPECT_THAT(column.lengths, ElementsAre(1, 1, 0, 1, 0, 0));
  EXPECT_THAT(column.ids, ElementsAre(id("a", "k"), id("b", "k"), id("b", "m")));
  EXPECT_THAT(column.numbers, IsEmpty());
  EXPECT_THAT(column_of(table, "from = ['a', 'b'], space = 's'").ids,
              ElementsAre(id("s", "k"), id("s", "k"), id("s", "m")));
}

TEST_F(Ids, AbsentValuesFollowOnMissing) {
  const std::string table = "id,a,b\n0,k,k\n1,k,?\n";
  const auto job = [&](std::string_view action) {
    return job_of(table, fmt::format("from = ['a', 'b'], on_missing = '{}'", action),
                  "missing = '?'");
  };
  EXPECT_THAT(refusal(job("error")), HasSubstr("line 3: \"b\" has no value"));
  const Batch batch = read_all(surveyed(job("skip")));
  EXPECT_EQ(batch.omitted.missing, 1);
  EXPECT_THAT(batch.columns.back().lengths, ElementsAre(1, 1));
}

TEST_F(Ids, ListsAndSequencesGiveSeveral) {
  const Column column =
      column_of(example(keyed("a", int_list({1})) + keyed("b", int_list({2, -3, 2}))) +
                    example(keyed_steps("b", {bytes_list({"p", ""}), "", bytes_list({"q"})})),
                "from = ['a', 'b'], space = 's'");
  EXPECT_THAT(column.lengths, ElementsAre(1, 3, 0, 2));
  EXPECT_THAT(column.ids, ElementsAre(id("s", "1"), id("s", "2"), id("s", "-3"), id("s", "2"),
                                      id("s", "p"), id("s", "q")));
}

TEST_F(Ids, ASeparatorCutsValuesAndWeights) {
  const Column column = column_of("id,x,w\n0,a,1\n0,b :: c::::,2::0.5\n0,::,\n0,d,1\n",
                                  "separator = '::', weights = 'w'");
  EXPECT_THAT(column.lengths, ElementsAre(1, 2, 0, 1));
  EXPECT_THAT(column.ids, ElementsAre(id("x", "a"), id("x", "b"), id("x", "c"), id("x", "d")));
  EXPECT_THAT(column.numbers, ElementsAre(1, 2, 0.5, 1));
}

TEST_F(Ids, PaddingKeepsItsPlaceAmongTheWeights) {
  const Column column = column_of(
      example(keyed("x", bytes_list({"a", "", "b"})) + keyed("w", float_list({2, NAN, 4}))),
      "weights = 'w'");
  EXPECT_THAT(column.numbers, ElementsAre(2, 4));
}

TEST_F(Ids, WeightsMustFitTheirValues) {
  const auto refused = [&](std::string_view weights) {
    return refusal(
        job_of(fmt::format("id,x,w\n0,a b,{}\n", weights), "separator = ' ', weights = 'w'"));
  };
  EXPECT_THAT(refused("1"), HasSubstr("\"w\" has 1 weight for 2 values"));
  EXPECT_THAT(refused(""), HasSubstr("\"w\" has 0 weights for 2 values"));
  EXPECT_THAT(refused("1 much"), HasSubstr("\"much\", which is not a number"));
  EXPECT_THAT(refused("1 inf"), HasSubstr("not a finite number"));
}

TEST_F(Ids, AValueOnABoundaryGoesUp) {
  const IdSpace space("x");
  const Column column =
      column_of("id,x\n0,0.09\n0,0.1\n0,nan\n0,17.9\n0,18\n0,\n", "boundaries = [0.1, 18]");
  EXPECT_THAT(column.lengths, ElementsAre(1, 1, 0, 1, 1, 0));
  EXPECT_THAT(column.ids,
              ElementsAre(space.of_interval(-INFINITY, 0.1F), space.of_interval(0.1F, 18),
                          space.of_interval(0.1F, 18), space.of_interval(18, INFINITY)));
}

TEST_F(Ids, LibsvmStaysSparse) {
  const Column column =
      column_of("1 3:0.5 18446744073709551615:2\n0\n1 0:1\n", "from = 'features'");
  EXPECT_THAT(column.lengths, ElementsAre(2, 0, 1));
  EXPECT_THAT(column.ids, ElementsAre(id("features", "3"), id("features", "18446744073709551615"),
                                      id("features", "0")));
  EXPECT_THAT(column.numbers, ElementsAre(0.5, 2, 1));
  EXPECT_THAT(refusal(job_of("1 3:nan\n", "from = 'features'")), HasSubstr("at the index 3"));
}

TEST_F(Ids, ACrossMultipliesItsPartsAndNeedsNoOtherFeature) {
  Job job =
      surveyed(job_of("id,t,w,k\n0,a|b,2|3,p q\n0,a,1,\n", "cross = ['tags', 'k'], separator = ' '",
                      "", "tags = { type = 'id', from = 't', separator = '|', weights = 'w' }"));
  std::erase_if(job.features, [](const FeatureSpec& feature) { return feature.name != "x"; });
  const Column column = read_all(job).columns.back();
  const auto pair = [](std::string_view tag, std::string_view key) {
    return crossed("x", {id("t", tag), id("k", key)});
  };
  EXPECT_THAT(column.lengths, ElementsAre(4, 0));
  EXPECT_THAT(column.ids,
              ElementsAre(pair("a", "p"), pair("a", "q"), pair("b", "p"), pair("b", "q")));
  EXPECT_THAT(column.numbers, ElementsAre(2, 2, 3, 3));
  EXPECT_THAT(column_of("id,a,b,w\n0,p,q,5\n", "cross = ['a', 'b'], weights = 'w'").numbers,
              ElementsAre(5));
}

TEST_F(Ids, ACrossIsBounded) {
  const std::string many = int_list(std::vector<std::int64_t>(1025));
  EXPECT_THAT(refusal(job_of(example(keyed("a", many) + keyed("b", many)), "cross = ['a', 'b']")),
              HasSubstr("more than 1,048,576 combinations"));
}

TEST_F(Ids, TheSurveyNamesAKeyThatIsNotThere) {
  EXPECT_THAT(refusal(job_of("id,city,b\n0,p,q\n", "cross = ['citty', 'b']")),
              HasSubstr("no key or column \"citty\"; the nearest is \"city\""));
}

TEST_F(Ids, AHoldoutKeepsAnIdOnOneSide) {
  std::string table = "id,x\n";
  for (int row = 0; row < 400; ++row) table += fmt::format("{},user{}\n", row, row % 100);
  const Job job = surveyed(job_of(table, "", "holdout = { fraction = 0.3, key = 'x' }"));
  const std::vector<RowId> held = read_all(job, Split::eval).columns.back().ids;
  const std::vector<RowId> kept = read_all(job).columns.back().ids;
  EXPECT_EQ(held.size() + kept.size(), 400);
  EXPECT_NEAR(static_cast<double>(held.size()), 120, 60);
  EXPECT_EQ(std::ranges::find_first_of(held, kept), held.end());
}

TEST_F(Ids, QuotesCanBeOrdinaryCharacters) {
  const std::string table = "id,x\n0,\"a\n0,b\"\n";
  const Job job = job_from_json(to_json(job_of(table, "", "quotes = false")), "a copy");
  EXPECT_THAT(read_all(surveyed(job)).columns.back().ids,
              ElementsAre(id("x", "\"a"), id("x", "b\"")));
  EXPECT_THAT(column_of(table).ids, ElementsAre(id("x", "a\n0,b")));
}

}  // namespace
}  // namespace holdfast::ids_test
