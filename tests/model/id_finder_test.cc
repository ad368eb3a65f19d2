#include "model/id_finder.h"

#include <gtest/gtest.h>

#include <limits>
#include <map>

#include "core/base/random.h"

namespace holdfast::id_finder_test {
namespace {

void expect_found(const TableLayout& table, const Batch& batch, const Lookup& lookup) {
  std::vector<RowId> all;
  for (const std::size_t column : table.columns) {
    std::ranges::copy(batch.columns[column].ids, std::back_inserter(all));
  }
  std::map<RowId, std::uint32_t> counts;
  for (const RowId id : all) ++counts[id];
  RowSums expected;
  for (const auto& [id, count] : counts) {
    expected.ids.push_back(id);
    expected.occurrences.push_back(count);
  }
  ASSERT_EQ(lookup.gradient.ids, expected.ids);
  EXPECT_EQ(lookup.gradient.occurrences, expected.occurrences);
  EXPECT_EQ(lookup.rows.size(), counts.size() * table.width);
  std::vector<RowId> placed;
  placed.reserve(all.size());
  for (const std::uint32_t place : lookup.places) placed.push_back(expected.ids.at(place));
  EXPECT_EQ(placed, all);
}

TEST(IdFinder, AgreesWithAMapOnAnyIdsWhateverCameBefore) {
  const std::vector<TableLayout> tables{
      {.width = 3, .columns = {2, 0}}, {.width = 1, .columns = {0}}, {.width = 2, .columns = {1}}};
  // Ids are hashes, but some may agree in their first bits, their last, or all.
  constexpr RowId kAll = std::numeric_limits<RowId>::max();
  constexpr std::array<RowId, 5> kMasks{kAll, kAll, kAll >> 40U, kAll << 40U, 0};
  IdFinder finder;
  std::vector<Lookup> lookups;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const RandomKey key(seed);
    RandomStream random(key.with("choices"));
    const std::uint64_t distinct = 1 + random.below(400);
    const RowId mask = kMasks.at(random.below(kMasks.size()));
    const RowId flip = random.below(2) * kAll;
    Batch batch{.size = 1, .columns = std::vector<Column>(3)};
    for (Column& column : batch.columns) {
      column.ids.resize(random.below(std::uint64_t{1} << random.below(10)));
      for (RowId& id : column.ids) id = (key.bits(random.below(distinct)) & mask) ^ flip;
    }
    finder.find(tables, batch, lookups);
    ASSERT_EQ(lookups.size(), tables.size());
    for (std::size_t table = 0; table < tables.size(); ++table) {
      expect_found(tables[table], batch, lookups[table]);
    }
  }
}

}  // namespace
}  // namespace holdfast::id_finder_test
