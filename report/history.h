#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/job_observer.h"

namespace holdfast {

/// One `holdfast train` in a model directory.
struct RunSpan {
  double from = 0;
  double to = 0;
};

/// A time that one process spent in one state.
struct Stint {
  double from = 0;
  double to = 0;
  ReplicaState state = ReplicaState::starting;
  std::int32_t pid = 0;
};

struct CheckpointMark {
  Step step = 0;
  double time = 0;
};

/// An EvalImage as the page has it.
struct Figure {
  std::string name;
  std::string caption;
  Step step = 0;
  std::string base64;
};

/// All that the page shows, over all runs of a job. However long they are it stays small: curves
/// get coarser, brief stints are absorbed, and the oldest of the rest is dropped. Each list is
/// oldest first.
struct History {
  static constexpr std::size_t kMostPoints = 1000;
  static constexpr std::size_t kMostStints = 4000;
  static constexpr std::size_t kMostEntries = 300;

  /// The model directory.
  std::string title;
  Status status;
  std::vector<RunSpan> runs;
  /// The timeline that the curves end on; 0 if there is none.
  std::uint64_t timeline = 0;
  std::vector<CurvePoint> points;
  std::vector<Evaluated> evaluations;
  std::vector<CheckpointMark> checkpoints;
  std::map<ReplicaName, std::vector<Stint>> stints;
  std::vector<Incident> incidents;
  /// The images of the last evaluation that had any.
  std::vector<Figure> figures;

  /// Does nothing if the last run began at `started`.
  void begin_run(double started);
  /// Forgets the training after `step`, which is to be done again.
  void rewind(Step step);
  void observe(Status latest, double time);
  /// A point, an evaluation or a checkpoint replaces those of its kind from its step on.
  void add(const CurvePoint& point);
  void add(const Evaluated& evaluation, std::span<const EvalImage> images);
  void add(CheckpointMark checkpoint);
  void add(Incident incident);
};

/// One line, for control/history.json and for the page.
std::string to_json(const History& history);
/// Nothing if there is none, or it is damaged: it is never synced. Throws Error if a read fails.
std::optional<History> read_history(const Store& store);

/// For a terminal: the curve of the loss, and the latest incidents.
std::string to_text(const History& history);

}  // namespace holdfast
