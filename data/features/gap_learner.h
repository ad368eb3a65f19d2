#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "data/features/number_packer.h"

namespace holdfast {

/// Finds the mean or the median that fills a number feature's gaps, at each place of its last axis.
/// A median is exact up to millions of values, and of more it is that of a random share.
class GapLearner {
 public:
  /// Each of the `pieces` may be noted on a thread of its own. `feature` must outlive it.
  GapLearner(FeatureSpec& feature, std::size_t first_key, std::size_t pieces);

  void note(std::size_t piece, const Record& record);
  /// Sets the feature's `learnt.fills`. Throws InputError if a place has had no value.
  void conclude();

 private:
  /// A value that counts for a median while `level` is at least that of its place.
  struct Kept {
    double value;
    std::uint32_t level;
  };

  struct Place {
    double sum = 0;
    std::uint64_t count = 0;
    double least = std::numeric_limits<double>::infinity();
    double most = -std::numeric_limits<double>::infinity();
    /// One value in 2^level is kept.
    std::uint32_t level = 0;
    std::vector<Kept> kept;
  };

  struct Piece {
    std::vector<Place> places;
    std::uint64_t values = 0;
    std::vector<double> scratch;
  };

  double fill_of(std::size_t place) const;

  FeatureSpec& feature_;
  std::unique_ptr<NumberPacker> packer_;
  std::size_t first_key_;
  std::size_t keys_;
  std::size_t places_;
  /// At one place of one piece.
  std::size_t most_kept_;
  std::vector<Piece> pieces_;
};

}  // namespace holdfast
