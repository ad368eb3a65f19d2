#include "report/history.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr std::size_t kLeastStintsEach = 8;
constexpr std::size_t kLongestText = 1000;
constexpr std::size_t kSparks = 48;
constexpr std::size_t kIncidentsShown = 5;

template <class Entry>
void forget_from(std::vector<Entry>& entries, Step step) {
  while (!entries.empty() && entries.back().step >= step) entries.pop_back();
}

template <class Entry>
void append(std::vector<Entry>& entries, Entry entry) {
  if (entries.size() >= History::kMostEntries) entries.erase(entries.begin());
  entries.push_back(std::move(entry));
}

/// `later` takes in `earlier`, which has this `share` of the steps of both.
CurvePoint merged(const CurvePoint& earlier, CurvePoint later, double share) {
  const auto mean = [&](auto first, auto second) {
    auto sum = first * share;
    return sum += second * (1 - share);
  };
  later.loss = mean(earlier.loss, later.loss);
  later.examples_per_second =
      1 / mean(1 / earlier.examples_per_second, 1 / later.examples_per_second);
  if (earlier.step_time && later.step_time) {
    later.step_time = mean(*earlier.step_time, *later.step_time);
  }
  return later;
}

/// Leaves one point in each of `count` equal runs of steps.
std::vector<CurvePoint> coarsened(std::span<const CurvePoint> points, std::size_t count) {
  const Step width = (points.back().step / count) + 1;
  std::vector<CurvePoint> kept;
  Step begin = 0;
  for (const CurvePoint& point : points) {
    const Step end = kept.empty() ? 0 : kept.back().step;
    if (kept.empty() || end / width != point.step / width) {
      begin = end;
      kept.push_back(point);
    } else {
      const double share =
          static_cast<double>(end - begin) / static_cast<double>(point.step - begin);
      kept.back() = merged(kept.back(), point, share);
    }
  }
  return kept;
}

void absorb_briefest(std::vector<Stint>& stints) {
  const auto briefest =
      std::ranges::min_element(stints.begin(), stints.end() - 1, {},
                               [](const Stint& stint) { return stint.to - stint.from; });
  if (std::next(briefest)->from == briefest->to) std::next(briefest)->from = briefest->from;
  stints.erase(briefest);
}

std::string base64_of(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string sparkline(std::span<const CurvePoint> points) {
  constexpr std::array<std::string_view, 8> kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &CurvePoint::loss);
  std::string line;
  for (const CurvePoint& point : points) {
    const double height = (point.loss - lowest.loss) / (highest.loss - lowest.loss);
    line += kBars[height > 0 ? std::lround(std::min(height, 1.0) * (kBars.size() - 1)) : 0];
  }
  return line;
}

}  // namespace

void History::begin_run(double started) {
  if (runs.empty() || runs.back().from != started) append(runs, {.from = started, .to = started});
}

void History::rewind(Step step) {
  forget_from(points, step + 1);
  forget_from(evaluations, step + 1);
  forget_from(checkpoints, step + 1);
  forget_from(figures, step + 1);
}

void History::observe(Status latest, double time) {
  if (runs.empty()) begin_run(time);
  const double before = std::exchange(runs.back().to, time);
  status = std::move(latest);
  for (const ReplicaStatus& replica : status.replicas) {
    std::vector<Stint>& own = stints[replica.name];
    Stint* last = !own.empty() && own.back().to >= runs.back().from ? &own.back() : nullptr;
    // A master that is lost sees nothing, but a process that is still there has been all along.
    const bool is_same = last != nullptr && last->pid == replica.pid;
    const bool is_new_master = replica.name.role == Role::master && replica.pid != 0;
    const bool was_watched = last != nullptr && last->to == before && !is_new_master;
    if (is_same || was_watched) last->to = time;
    if (replica.state == ReplicaState::ended || (is_same && last->state == replica.state)) continue;
    own.push_back({.from = time, .to = time, .state = replica.state, .pid = replica.pid});
    while (own.size() > std::max(kLeastStintsEach, kMostStints / stints.size())) {
      absorb_briefest(own);
    }
  }
}

void History::add(const CurvePoint& point) {
  forget_from(points, point.step);
  points.push_back(point);
  if (points.size() > kMostPoints) points = coarsened(points, kMostPoints / 2);
}

void History::add(const Evaluated& evaluation, std::span<const EvalImage> images) {
  forget_from(evaluations, evaluation.step);
  if (evaluations.size() >= kMostPoints) {
    // Drops the evaluation whose neighbours are closest, so that those left are spread evenly.
    const auto gap = [&](std::size_t at) {
      return evaluations[at + 1].step - evaluations[at - 1].step;
    };
    std::size_t crowded = 1;
    for (std::size_t at = 2; at + 1 < evaluations.size(); ++at) {
      if (gap(at) < gap(crowded)) crowded = at;
    }
    evaluations.erase(evaluations.begin() + static_cast<std::ptrdiff_t>(crowded));
  }
  evaluations.push_back(evaluation);
  if (!images.empty()) figures.clear();
  for (const EvalImage& eval_image : images) {
    figures.push_back({.name = eval_image.name,
                       .caption = eval_image.caption,
                       .step = evaluation.step,
                       .base64 = base64_of(eval_image.png)});
  }
}

void History::add(CheckpointMark checkpoint) {
  forget_from(checkpoints, checkpoint.step);
  append(checkpoints, checkpoint);
}

void History::add(Incident incident) {
  if (incident.text.size() > kLongestText)
    incident.text.replace(kLongestText, std::string::npos, "...");
  append(incidents, std::move(incident));
}

std::string to_text(const History& history) {
  std::string text;
  if (history.points.size() > 1) {
    const std::vector<CurvePoint> points = coarsened(history.points, kSparks);
    text += fmt::format("\n{:<12}{:.4g} {} {:.4g}\n", "loss curve", points.front().loss,
                        sparkline(points), points.back().loss);
  }
  const auto latest =
      std::span(history.incidents).last(std::min(history.incidents.size(), kIncidentsShown));
  if (!latest.empty()) text += "\nLATEST\n";
  for (const Incident& incident : latest) text += printable(incident.text) + "\n";
  return text;
}

}  // namespace holdfast
