#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/provider/score.h"

namespace holdfast {

/// What is needed to read an evaluation's scores, by their names.
struct ScoreNotes {
  /// What the best constant answer scores on the same examples.
  std::vector<std::pair<std::string, double>> baseline;
  /// The scores that are no better than that.
  std::vector<std::string> no_better;
  /// The class that a score is of.
  std::vector<std::pair<std::string, std::string>> positive;
};

ScoreNotes notes_on(std::span<const Score> scores);

/// Follows the scores in a line: `; recall of "fraud"; a constant answer: loss 0.2`.
std::string to_string(const ScoreNotes& notes);

}  // namespace holdfast
