#include "model/detection/precision_meter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

namespace holdfast {
namespace {

/// The overlaps at which a detection counts as right.
constexpr std::array kLevels{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95};
constexpr std::size_t kRecallSteps = 100;

enum class Match : std::uint8_t { none, object, crowd };

// A group has two bits for each level, and the class above them.
constexpr std::size_t kMatchBits = 2;
constexpr std::size_t kClassShift = kMatchBits * kLevels.size();
static_assert(kMaxBoxClasses < (1U << (32 - kClassShift)));

std::uint32_t first_group_of(std::size_t label) {
  return static_cast<std::uint32_t>(label << kClassShift);
}

Match match_in(std::uint32_t group, std::size_t level) {
  return static_cast<Match>((group >> (kMatchBits * level)) & ((1U << kMatchBits) - 1));
}

/// Marks the object that it matches as found.
Match judge(const Detection& found, std::span<const LabelledBox> truth, double level,
            std::vector<bool>& is_found) {
  std::optional<std::size_t> best;
  double most = level;
  bool is_in_crowd = false;
  for (std::size_t place = 0; place < truth.size(); ++place) {
    const LabelledBox& object = truth[place];
    if (object.label != found.label || is_found[place]) continue;
    if (object.is_crowd) {
      const double inside = intersection(found.box, object.box).area() / found.box.area();
      is_in_crowd = is_in_crowd || inside >= level;
    } else if (const double shared = overlap(found.box, object.box); shared >= most) {
      most = shared;
      best = place;
    }
  }
  if (!best) return is_in_crowd ? Match::crowd : Match::none;
  is_found[*best] = true;
  return Match::object;
}

/// As COCO's: the mean of the best precision at or beyond each of 101 recalls.
double average_precision(std::span<const Tie> ties, double objects) {
  std::array<double, kRecallSteps + 1> best{};
  double found = 0;
  double tried = 0;
  std::size_t reached = 0;
  for (const Tie& tie : ties) {
    const double tied = tie.positive + tie.negative;
    if (tie.positive > 0) {
      // A recall is compared as pycocotools does it, whose steps are multiples of 0.01 in doubles.
      const double recall = (found + tie.positive) / objects;
      for (; reached < best.size() && static_cast<double>(reached) * 0.01 <= recall; ++reached) {
        // Within a tie, hits and misses are taken to be evenly mixed.
        const double wanted = (static_cast<double>(reached) * 0.01 * objects) - found;
        const double hits = std::min(std::max(std::ceil(wanted), 1.0), tie.positive);
        best[reached] = (found + hits) / (tried + (tied * hits / tie.positive));
      }
      best[reached - 1] = std::max(best[reached - 1], (found + tie.positive) / (tried + tied));
    }
    found += tie.positive;
    tried += tied;
  }
  for (std::size_t step = kRecallSteps; step-- > 0;)
    best[step] = std::max(best[step], best[step + 1]);
  return std::accumulate(best.begin(), best.end(), 0.0) / static_cast<double>(best.size());
}

}  // namespace

void PrecisionMeter::add(std::span<const Detection> detections,
                         std::span<const LabelledBox> truth) {
  for (const LabelledBox& object : truth) objects_.at(object.label) += object.is_crowd ? 0 : 1;
  std::vector<std::vector<bool>> is_found(kLevels.size(), std::vector<bool>(truth.size()));
  for (const Detection& found : detections) {
    std::uint32_t group = first_group_of(found.label);
    for (std::size_t level = 0; level < kLevels.size(); ++level) {
      const Match match = judge(found, truth, kLevels[level], is_found[level]);
      group |= static_cast<std::uint32_t>(match) << (kMatchBits * level);
    }
    finds_.add(group, found.score, 1);
  }
}

double mean_average_precision(Metric metric, const BoxSums& sums) {
  const std::size_t levels = metric == Metric::map50 ? 1 : kLevels.size();
  double sum = 0;
  double count = 0;
  for (std::size_t label = 0; label < sums.objects.size(); ++label) {
    if (sums.objects[label] <= 0) continue;
    const std::vector<Histogram::Bin> finds =
        falling(sums.finds.groups(first_group_of(label), first_group_of(label + 1)));
    for (std::size_t level = 0; level < levels; ++level, ++count) {
      const std::vector<Tie> ties = ties_of(finds, [&](const Histogram::Bin& bin, Tie& tie) {
        const Match match = match_in(bin.group, level);
        if (match == Match::object) tie.positive += bin.weight;
        if (match == Match::none) tie.negative += bin.weight;
      });
      sum += average_precision(ties, sums.objects[label]);
    }
  }
  return count > 0 ? sum / count : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace holdfast
