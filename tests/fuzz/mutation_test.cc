#include <gtest/gtest.h>

#include "core/base/error.h"
#include "core/base/random.h"
#include "tests/fuzz/targets.h"

namespace holdfast::mutation_test {
namespace {

std::string mutated(std::string input, RandomStream& random) {
  for (std::uint64_t edits = 1 + random.below(3); edits > 0 && !input.empty(); --edits) {
    const std::size_t at = random.below(input.size());
    const std::uint64_t kind = random.below(8);
    if (kind == 0) input.resize(at);
    if (kind == 1) input.erase(at, 1 + random.below(8));
    if (kind == 2) input.insert(at, input.substr(random.below(input.size()), random.below(16)));
    if (kind == 3) input[at] = input[random.below(input.size())];
    if (kind == 4) input[at] = static_cast<char>(random.bits());
    if (kind > 4) input[at] = static_cast<char>(input[at] ^ (1 << random.below(8)));
  }
  return input;
}

class Parser : public testing::TestWithParam<std::size_t> {};

// The targets abort if what they accept breaks a property.
TEST_P(Parser, AcceptsItsSeedsAndSurvivesTheirMutations) {
  const FuzzTarget target = fuzz_targets().at(GetParam());
  for (const std::string& seed : target.seeds) EXPECT_NO_THROW(target.run(seed)) << seed;

  RandomStream random(RandomKey(1).with(target.name));
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    try {
      target.run(mutated(target.seeds[random.below(target.seeds.size())], random));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 2000);
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, testing::Range<std::size_t>(0, fuzz_targets().size()),
                         [](const auto& info) {
                           return std::string(fuzz_targets()[info.param].name);
                         });

}  // namespace
}  // namespace holdfast::mutation_test
