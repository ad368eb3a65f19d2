#pragma once

#include <cstdint>
#include <vector>

namespace holdfast {

/// The smallest hashes of some rows, with their repeats: a random sample of which any two sketches
/// take the same rows.
class RowSketch {
 public:
  RowSketch() = default;
  explicit RowSketch(std::vector<std::uint32_t> hashes);

  void add(std::uint32_t hash);
  void add(const RowSketch& other);
  /// The hashes in rising order.
  std::vector<std::uint32_t> hashes() const;

  /// Whether far more of `other`'s rows are among these than rows that repeat by chance would be.
  bool overlaps(const RowSketch& other) const;

 private:
  /// A max-heap.
  std::vector<std::uint32_t> heap_;
};

}  // namespace holdfast
