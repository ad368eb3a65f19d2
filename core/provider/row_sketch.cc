#include "core/provider/row_sketch.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace holdfast {
namespace {

constexpr std::size_t kMostHashes = 1024;

/// The sketch has all of its rows' hashes that are below this bound.
std::uint32_t bound_of(const std::vector<std::uint32_t>& rising) {
  return rising.size() < kMostHashes ? std::numeric_limits<std::uint32_t>::max() : rising.back();
}

/// Good and Turing's estimate of the chance that a new row equals one of these.
double chance_of_repeat(const std::vector<std::uint32_t>& rising) {
  const auto repeats = std::ranges::count_if(rising, [&](std::uint32_t hash) {
    return std::ranges::equal_range(rising, hash).size() > 1;
  });
  return static_cast<double>(repeats) / static_cast<double>(rising.size());
}

}  // namespace

RowSketch::RowSketch(std::vector<std::uint32_t> hashes) : heap_(std::move(hashes)) {
  std::ranges::make_heap(heap_);
}

void RowSketch::add(std::uint32_t hash) {
  if (heap_.size() >= kMostHashes) {
    if (hash >= heap_.front()) return;
    std::ranges::pop_heap(heap_);
    heap_.pop_back();
  }
  heap_.push_back(hash);
  std::ranges::push_heap(heap_);
}

void RowSketch::add(const RowSketch& other) {
  for (const std::uint32_t hash : other.heap_) add(hash);
}

std::vector<std::uint32_t> RowSketch::hashes() const {
  std::vector<std::uint32_t> rising = heap_;
  std::ranges::sort(rising);
  return rising;
}

bool RowSketch::overlaps(const RowSketch& other) const {
  constexpr double kFewestShared = 5;
  constexpr double kHarmlessShare = 0.05;
  if (heap_.empty()) return false;
  const std::vector<std::uint32_t> own = hashes();
  std::vector<std::uint32_t> theirs = other.hashes();
  // One row that comes often would otherwise decide.
  theirs.erase(std::ranges::unique(theirs).begin(), theirs.end());
  std::erase_if(theirs, [&](std::uint32_t hash) { return hash >= bound_of(own); });
  const auto shared = static_cast<double>(std::ranges::count_if(
      theirs, [&](std::uint32_t hash) { return std::ranges::binary_search(own, hash); }));
  const auto compared = static_cast<double>(theirs.size());
  const double expected = chance_of_repeat(own) * compared;
  return shared >=
         kFewestShared + (2 * expected) + (3 * std::sqrt(expected)) + (kHarmlessShare * compared);
}

}  // namespace holdfast
