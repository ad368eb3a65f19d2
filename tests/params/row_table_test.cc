#include "core/params/row_table.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "core/params/row_sums.h"
#include "tests/support/floats.h"

namespace holdfast::row_table_test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Not;

constexpr std::size_t kWidth = 3;

/// With a rate of 1, so that a row is its first value less its gradients.
Job plain_sgd() {
  return {.seed = 5,
          .optimizer = {.type = OptimizerSpec::Type::sgd, .learning_rate = {.initial = 1}}};
}

TableLayout layout_with(RowPolicy policy) {
  return {.name = "t", .width = kWidth, .init_range = 0.5, .policy = policy};
}

std::vector<float> read(const RowTable& table, const std::vector<RowId>& ids, Step version,
                        const ThreadPool& threads = ThreadPool()) {
  std::vector<float> rows(ids.size() * kWidth, 7);
  table.read(version, ids, rows, threads);
  return rows;
}

/// `rows` were read ahead of the table's last update.
std::vector<float> patched(RowTable& table, const std::vector<RowId>& ids,
                           std::vector<float> rows) {
  std::vector<RowTable::Updated> updated;
  table.find_updated(ids, updated);
  for (const RowTable::Updated& each : updated)
    table.read_updated({&each, 1}, std::span(rows).subspan(each.asked * kWidth, kWidth));
  return rows;
}

std::vector<float> first_value(RowId id) {
  return read({plain_sgd(), layout_with({}), {}, 0}, {id}, 0);
}

/// The documented behaviour, on a map that forgets an id at the very step that it expires.
struct PlainTable {
  struct Known {
    Step seen = 0;
    std::uint32_t count = 0;
    std::vector<float> row;

    bool operator==(const Known&) const = default;
  };

  RowPolicy policy;
  Step version = 0;
  std::map<RowId, Known> known;

  std::vector<float> read(const std::vector<RowId>& ids) const {
    std::vector<float> rows;
    for (const RowId id : ids) {
      const Known entry = known.contains(id) ? known.at(id) : Known{};
      std::vector<float> row = entry.row;
      if (row.empty() && entry.count + 1 >= policy.min_count) row = first_value(id);
      row.resize(kWidth);
      rows.insert(rows.end(), row.begin(), row.end());
    }
    return rows;
  }

  void update(const RowSums& gradient) {
    ++version;
    for (std::size_t place = 0; place < gradient.ids.size(); ++place) {
      Known& entry = known[gradient.ids[place]];
      entry.seen = version;
      if (entry.row.empty()) entry.count += gradient.occurrences[place];
      if (entry.count >= policy.min_count) entry = {version, 0, first_value(gradient.ids[place])};
      for (std::size_t i = 0; i < entry.row.size(); ++i) {
        entry.row[i] -= gradient.values[(place * kWidth) + i];
      }
    }
    std::erase_if(known, [&](const auto& entry) {
      return version - entry.second.seen == policy.expire_after_steps;
    });
  }
};

RowSums draw_gradient(RandomStream& random, IdRange range, std::uint64_t universe) {
  std::set<RowId> ids;
  for (std::uint64_t left = random.below(universe / 8); left > 0; --left) {
    const RowId id = RandomKey(1).bits(random.below(1 + random.below(universe)));
    if (range.contains(id)) ids.insert(id);
  }
  if (random.below(4) == 0) ids.insert({range.first, range.last - 1, range.last});
  RowSums gradient{.ids = {ids.begin(), ids.end()},
                   .values = random_floats(ids.size() * kWidth, random.bits())};
  for (std::size_t place = 0; place < ids.size(); ++place) {
    gradient.occurrences.push_back(1 + static_cast<std::uint32_t>(random.below(2)));
  }
  return gradient;
}

/// Reads a snapshot a little at a time, and checks it at the end.
struct SnapshotCheck {
  std::map<RowId, PlainTable::Known> expected;
  std::map<RowId, PlainTable::Known> found;
  Step version = 0;

  bool read_some(RowTable& table, std::size_t bytes) {
    RowRun run;
    const bool has_more = table.read_snapshot(bytes, run);
    run.for_each(kWidth, [&](const RowHead& head, std::span<const float> row) {
      EXPECT_TRUE(found.empty() || found.rbegin()->first < head.id);
      found[head.id] = {
          version - age_at(version, head.seen), head.occurrences, {row.begin(), row.end()}};
    });
    EXPECT_TRUE(has_more || found == expected);
    return has_more;
  }
};

TEST(RowTable, ActsAsAPlainMapWhileSnapshotsAreReadAmongItsUpdates) {
  const ThreadPool threads(3);
  std::size_t snapshots = 0;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random{RandomKey(seed)};
    const std::uint64_t universe = seed % 8 == 0 ? 40'000 : 400;
    RowPolicy policy{.min_count = 1 + static_cast<std::uint32_t>(random.below(4))};
    if (seed % 3 != 0) policy.expire_after_steps = 1 + random.below(9);
    const IdRange range = IdRange::of(shard_at(seed % 3), 3);
    // Some runs pass the point where stamps wrap round.
    PlainTable plain{.policy = policy, .version = seed % 2 == 0 ? 0 : (Step{1} << 32U) - 20};
    // A followed job's table logs its changes.
    Job job = plain_sgd();
    job.data.follow = seed % 5 < 3;
    RowTable table(job, layout_with(policy), range, plain.version);

    std::optional<SnapshotCheck> snapshot;
    for (int step = 0; step < (universe > 400 ? 12 : 40); ++step) {
      const RowSums gradient = draw_gradient(random, range, universe);
      const std::vector<RowId> asked = draw_gradient(random, range, universe).ids;
      const std::vector<float> before = plain.read(asked);
      const std::vector<float> ahead = read(table, asked, plain.version + 1, threads);
      table.update(gradient, 1, threads);
      plain.update(gradient);
      ASSERT_TRUE(same_bytes(patched(table, asked, ahead), plain.read(asked)));
      ASSERT_TRUE(same_bytes(read(table, asked, plain.version, threads), plain.read(asked)));
      ASSERT_TRUE(same_bytes(read(table, asked, plain.version - 1), before));

      if (!policy.expire_after_steps) {
        ASSERT_EQ(table.rows(), std::ranges::count_if(plain.known, [](const auto& it) {
                    return it.second.count == 0;
                  }));
      }

      if (snapshot && !snapshot->read_some(table, 2 * universe)) {
        snapshot.reset();
        ++snapshots;
      } else if (!snapshot && step > 2) {
        const Step since = random.below(2) == 0 ? 0 : plain.version - 1 - random.below(3);
        table.open_snapshot(since);
        snapshot = {.expected = plain.known, .version = plain.version};
        std::erase_if(snapshot->expected, [&](const auto& it) { return it.second.seen <= since; });
      }
    }
  }
  EXPECT_GT(snapshots, 100);
}

TEST(RowTable, CountsSightingsUntilItAdmitsAnId) {
  RowTable table(plain_sgd(), layout_with({.min_count = 3}), {}, 0);
  const RowSums once{.ids = {9}, .occurrences = {1}, .values = {0, 0, 0}};
  table.update(once, 1);
  EXPECT_THAT(read(table, {9}, 1), Each(0));
  table.update(once, 1);
  EXPECT_EQ(read(table, {9}, 2), first_value(9));
  EXPECT_EQ(table.rows(), 0);
  table.update(once, 1);
  EXPECT_EQ(table.rows(), 1);
  EXPECT_THAT(first_value(9), Each(Not(0)));
  EXPECT_NE(first_value(9), first_value(10));
}

TEST(RowTable, TakesBackTheMemoryOfWhatHasExpired) {
  RowTable table(plain_sgd(), layout_with({.expire_after_steps = 20}), {}, 0);
  std::size_t settled = 0;
  for (std::uint64_t step = 0; step < 300; ++step) {
    RowSums gradient{.occurrences = std::vector(1000, 1U), .values = std::vector(3000, 0.0F)};
    for (std::uint64_t i = 0; i < 1000; ++i) gradient.ids.push_back(RandomKey(step).bits(i));
    std::ranges::sort(gradient.ids);
    table.update(gradient, 1);
    EXPECT_LE(table.rows(), 28'000);
    if (step == 100) settled = table.bytes();
  }
  EXPECT_GE(table.rows(), 20'000);
  EXPECT_LT(table.bytes(), settled + (settled / 10));
}

TEST(RowSums, AddRowsOfOneIdAndKeepTheOthers) {
  TableSums sum{{.ids = {1, 5}, .occurrences = {1, 2}, .values = {-0.0F, 2, 3, 4}}};
  RowSums spare;
  add_to(sum, {{.ids = {5, 7}, .occurrences = {3, 1}, .values = {10, 20, 30, 40}}}, spare);
  EXPECT_THAT(sum[0].ids, ElementsAre(1, 5, 7));
  EXPECT_THAT(sum[0].occurrences, ElementsAre(1, 5, 1));
  EXPECT_TRUE(same_bytes(sum[0].values, std::vector<float>{-0.0F, 2, 13, 24, 30, 40}));
}

TEST(RowSums, AreThoseOfAPlainMapAtAnyWidthAndOnAnyThreads) {
  const ThreadPool threads(3);
  for (const auto& [width, count] : {std::pair(1U, 30'000U), {3, 30'000}, {3, 50}, {300, 50}}) {
    std::array<RowSums, 2> terms;
    std::map<RowId, std::pair<std::uint32_t, std::vector<float>>> plain;
    for (std::uint64_t term = 0; term < terms.size(); ++term) {
      std::set<RowId> ids;
      for (std::uint64_t draw = 0; draw < count; ++draw)
        ids.insert(RandomKey(1).bits(RandomKey(term).below(2ULL * count, draw)));
      terms[term] = {.ids = {ids.begin(), ids.end()},
                     .occurrences = std::vector<std::uint32_t>(ids.size(), 1 + term),
                     .values = random_floats(ids.size() * width, term)};
      for (std::size_t place = 0; place < ids.size(); ++place) {
        auto& [occurrences, row] = plain[terms[term].ids[place]];
        occurrences += terms[term].occurrences[place];
        row.resize(width);
        for (std::size_t i = 0; i < width; ++i) row[i] += terms[term].values[(place * width) + i];
      }
    }
    RowSums expected;
    for (const auto& [id, entry] : plain) {
      expected.ids.push_back(id);
      expected.occurrences.push_back(entry.first);
      expected.values.insert(expected.values.end(), entry.second.begin(), entry.second.end());
    }
    for (const bool is_shared : {false, true}) {
      TableSums sum{terms[0]};
      RowSums spare;
      is_shared ? add_to(sum, {terms[1]}, spare, threads) : add_to(sum, {terms[1]}, spare);
      EXPECT_TRUE(sum[0].ids == expected.ids && sum[0].occurrences == expected.occurrences);
      EXPECT_TRUE(same_bytes(sum[0].values, expected.values)) << width << ", " << count;
    }
  }
}

TEST(IdRange, SharesAllIdsAmongAnyNumberOfShards) {
  for (const std::size_t shards : {1, 2, 3, 7, 100}) {
    RowId next = 0;
    for (std::size_t shard = 0; shard < shards; ++shard) {
      const IdRange range = IdRange::of(shard_at(shard), shards);
      EXPECT_EQ(range.first, next);
      EXPECT_NEAR(static_cast<double>(range.last - range.first) / 0x1p64,
                  1 / static_cast<double>(shards), 1e-12);
      next = range.last + 1;
    }
    EXPECT_EQ(next, 0);
  }
}

}  // namespace
}  // namespace holdfast::row_table_test
