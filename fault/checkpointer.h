#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "checkpoint/manifest.h"
#include "fault/chain_merger.h"
#include "fault/checkpoint_interval.h"
#include "fault/overview.h"
#include "fault/record_writer.h"
#include "report/event_log.h"

namespace holdfast {

/// Orders checkpoints one at a time, publishes them, and knows which one to go back to.
///
/// The lead shard always has a standing order, and picks the step itself. A new order goes out only
/// when the last checkpoint is settled, so one that comes due during a slow write is skipped.
class Checkpointer {
 public:
  /// A request for a checkpoint out of turn.
  struct Demand {
    std::uint64_t number = 0;
    Instant made;
  };

  /// `published` lists the checkpoints on disk. A checkpoint that `is_pinned` is kept beyond
  /// `checkpoint.keep`. `on_change` is called when a write has ended.
  Checkpointer(Context& context, EventLog& event_log, RecordWriter& record_writer, Recipe recipe,
               std::set<Step> published, std::function<bool(Step)> is_pinned,
               std::function<void()> on_change);

  /// Asks for a checkpoint of where training is now, or later.
  Demand demand() { return {.number = ++demanded_, .made = context_.now()}; }
  /// The demand's checkpoint has been published, or has failed with a warning.
  bool is_met(Demand demand) const { return demand.number <= met_; }
  /// The demand is met, or nothing has been written for so long that it will not be.
  bool is_met_or_timed_out(Demand demand) const;

  /// Publishes what the shards have saved, and renews the order. True if `order` has changed, and
  /// must be sent to the servers.
  bool advance(const Overview& overview, View view);
  const SaveOrder& order() const { return order_; }
  /// The servers start again from the newest checkpoint, which meets every demand.
  void on_new_timeline();

  /// The newest checkpoint that is not known to be damaged, or 0.
  Step newest() const { return published_.empty() ? 0 : *published_.rbegin(); }
  /// The last checkpoint could not be written.
  bool has_failed() const { return settled_ > newest(); }
  const std::string& last_error() const { return last_error_; }
  const std::set<Step>& published() const { return published_; }
  /// How many epochs were complete at a published step, and whether one ended with it. Only a job
  /// with `eval.every_epochs` or `data.follow` knows.
  std::uint64_t epochs_at(Step step) const { return place_of(step).epochs; }
  bool ends_epoch(Step step) const { return place_of(step).ends_epoch; }
  /// Warns, and passes the checkpoint over from now on.
  void mark_damaged(Step step, const std::string& damage);
  /// Warns of a damaged checkpoint whose state the servers still have, so that all of it is saved
  /// again.
  void save_again(Step step, const std::string& damage);
  /// A file of checkpoint `step` is damaged, and later checkpoints may share it. So the next one
  /// comes soon, and has all rows.
  void distrust(Step step);
  /// The failure's message, if there have been checkpoints and none of them is whole.
  std::optional<std::string> loss_of_all() const;

  /// Files are being written, here or by a server.
  bool is_writing(const Overview& overview) const;
  bool is_publishing() const { return is_publishing_; }

 private:
  struct EpochPosition {
    std::uint64_t epochs = 0;
    bool ends_epoch = false;
  };

  static EpochPosition place_in(const Progress& progress);
  EpochPosition place_of(Step step) const;
  void read_places();
  /// The newest checkpoint's chain; empty if it is not known, or not trusted.
  std::span<const RowFileSet> chain() const;
  /// False if the files do not make a checkpoint with those before them.
  bool link_rows(RowFileSet layer, Manifest& manifest) const;
  /// Whether the next checkpoint should have only the rows that have changed.
  bool extends_chain() const;
  void settle(const Overview& overview);
  void publish(Manifest manifest);
  void discard(Step step, const std::string& error);
  void watch_write();
  /// The time from one checkpoint to the next; nothing if they go by steps alone.
  std::optional<Duration> interval() const;
  void note_cost(std::uint64_t row_bytes);
  void review_demands(const Overview& overview);
  SaveOrder wanted_order(const Overview& overview);

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  Recipe recipe_;
  std::function<bool(Step)> is_pinned_;
  std::function<void()> on_change_;
  std::set<Step> published_;
  std::map<Step, EpochPosition> places_;
  std::vector<RowFileSet> chain_;
  /// The ancestors of a checkpoint that extends `chain_`.
  std::vector<std::uint64_t> ancestors_;
  ChainMerger merger_{context_, [this](Step step) { distrust(step); }};
  /// No chain that began by this step is extended.
  Step distrusted_ = 0;
  std::string first_damage_;
  std::string last_error_;

  SaveOrder order_;
  /// The view in which `order_` is outstanding; none if it has been settled.
  View ordered_in_ = View::none;
  bool is_publishing_ = false;
  /// The newest step of this timeline that has been saved, or has failed to be.
  Step settled_ = 0;
  Instant settled_at_;
  Instant last_writing_;
  std::optional<Instant> writing_since_;
  std::optional<Instant> warned_of_;
  CheckpointInterval default_interval_{context_.now()};
  bool has_announced_interval_ = false;

  std::uint64_t demanded_ = 0;
  std::uint64_t met_ = 0;
  /// The demands up to `aimed_for_` are met by a checkpoint of `aim_` or later.
  std::uint64_t aimed_for_ = 0;
  Step aim_ = 0;

  /// Where the timeline began, and how many timelines in a row have had to begin there again.
  std::optional<Step> origin_;
  std::uint32_t rollbacks_ = 0;
  /// When the timeline's first checkpoint is due, if that is to be early.
  std::optional<Duration> early_save_after_;

  Step last_step_ = 0;
  Instant last_step_at_;
};

}  // namespace holdfast
