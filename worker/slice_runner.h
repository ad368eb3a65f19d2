#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collectives/all_reduce.h"
#include "core/protocol/shard_client.h"
#include "worker/mapped_weights.h"
#include "worker/read_ahead_queue.h"
#include "worker/stopwatch.h"
#include "worker/subtree_sum.h"

namespace holdfast {

/// What a worker computes with.
struct Workload {
  /// Must outlive the worker.
  const Provider& provider;
  /// Owns the memory of the weights and gradients. Its calls are in order with the provider's.
  std::shared_ptr<VectorMath> math = host_math();
  /// Times the reads on the compute thread. A simulation has no clock there.
  SliceInput::Clock clock = [] { return Instant(); };
  /// Called on the compute thread, to have the worker's `on_woken` called on the node's. It is
  /// empty if the compute thread must never wait for the node's, as in a simulation, and the
  /// provider must then take no RowSource.
  std::function<void()> wake;
};

/// What becomes of the end of a task's gradient before the rest is computed.
enum class EarlyPieces : std::uint8_t {
  /// The runner pushes it to the servers.
  pushed,
  /// The caller takes it from `finished_end`.
  taken,
  /// Nobody needs early pieces, so the backward pass does not pause.
  none
};

/// Runs one task at a time on the compute thread, so that the node's thread stays free to answer. A
/// task is a subtree of slices. With tables it has three stages: the slices are read, their rows
/// are pulled, and they are computed. A provider that takes a RowSource has the last stage alone,
/// and pauses in it for rows. The runner's calls are for the node's thread.
class SliceRunner {
 public:
  /// Starts to open the provider. `on_idle` is called after that and after each stage of a task.
  /// Bad data ends in the report's `bad_input`; any other failure is thrown out of the event loop,
  /// and ends the process.
  SliceRunner(Context& context, const Workload& workload, std::function<void()> on_idle);

  /// The provider's data is open and its model built.
  bool is_ready() const { return is_ready_; }
  bool is_usable() const { return is_ready_ && bad_input_.empty(); }
  bool is_idle() const { return is_usable() && stage_ == Stage::idle; }

  /// Computes `requests`, which are a subtree, from the shards of `weights` as of `fence`.
  void start(std::span<const SliceRequest> requests, Step version, std::span<const Payload> weights,
             EarlyPieces pieces = EarlyPieces::pushed, Fence fence = Fence::none);
  /// The tasks that start from now on are of `segment`.
  void use_segment(std::optional<Segment> segment);
  /// The next task's weights may differ from the last one's, even if its version does not.
  void forget_weights() { held_weights_ = {}; }
  /// Asks for the rows that the task needs, or goes on with them, and sends ahead what is final of
  /// its gradient. Called after every event.
  void exchange(ShardClient& shards);
  /// For a caller whose next task is of the next version: asks for that task's rows, once its
  /// slices have been read and this one has its own. Called after every event.
  void pull_ahead(ShardClient& shards);
  /// What is final of the gradient; nothing unless a task is under way and has some.
  std::optional<GradientEnd> finished_end() const;
  /// Gives up the task, since the view that it was started in is over and it will get no rows.
  void abandon();

  /// Gets what `SliceComputer::update` returns, and a fence for its work.
  using OnUpdated = std::function<void(const std::optional<std::string>& failure, Fence done)>;
  /// Has the provider take an optimizer's step as of `fence`, between the stages of any task. One
  /// at a time, and `update` must last until `on_updated` is called.
  void update(const ProvidedUpdate& update, Fence fence, OnUpdated on_updated);

  /// The last task's result, until the next starts; null if the task could not have its rows. The
  /// caller may take the gradient.
  Computed* result() { return has_result_ ? &result_ : nullptr; }
  Stopwatch& stopwatch() { return stopwatch_; }
  void describe(WorkerReport& report);

 private:
  enum class Stage : std::uint8_t { idle, reading, wanting_rows, awaiting_rows, computing, paused };

  /// Belongs to the compute thread while a task is under way.
  struct Pipeline {
    Pipeline(const Context& context, const Workload& workload, RowChannel& channel);

    std::unique_ptr<SliceComputer> computer;
    std::shared_ptr<VectorMath> math;
    SliceInput input;
    SubtreeSum sum;
    /// Servers alternate between two buffers, so each parity of the version keeps its own mappings.
    std::array<MappedWeights, 2> mappings;
  };

  bool is_working() const { return stage_ == Stage::reading || stage_ == Stage::computing; }
  /// Pulls the rows that the compute thread asks for, and lets it go on with them or without.
  void serve_channel(ShardClient& shards);
  void end_pause();
  /// Hands the provider the segment, if that has changed and no task is under way.
  void switch_segment();
  void start_reading();
  void start_computing();
  /// Runs `work`, which finishes a piece of the gradient, and goes on with the next piece.
  void compute(std::function<void()> work);
  std::size_t piece_floats() const;
  void conclude(const std::exception_ptr& error);
  void give_up();
  void finish(const std::exception_ptr& error);

  Context& context_;
  std::function<void()> on_idle_;
  RowChannel channel_;
  std::optional<Pipeline> pipeline_;
  ReadAheadQueue ahead_;
  bool is_ready_ = false;
  std::string bad_input_;
  Stopwatch stopwatch_;
  std::optional<Instant> updating_since_;
  std::optional<Segment> wanted_segment_;
  bool has_new_segment_ = false;
  /// The number of the segment that the provider has.
  std::optional<std::uint64_t> segment_;

  // The current task. Opening the provider counts as reading.
  Stage stage_ = Stage::reading;
  std::size_t slices_ = 1;
  Step version_ = 0;
  std::vector<Payload> weights_;
  Fence weights_fence_ = Fence::none;
  SliceInput::Bank bank_ = SliceInput::Bank::first;
  /// Its rows were asked for during the task before it.
  bool has_pulled_ahead_ = false;
  std::vector<ShardRows> pulled_rows_;
  Instant paused_at_;
  EarlyPieces pieces_ = EarlyPieces::pushed;
  bool is_new_task_ = false;
  /// The task has the same lanes as the one before it.
  bool repeats_lanes_ = false;
  bool is_abandoned_ = false;
  std::optional<GradientEnd> finished_end_;
  bool has_result_ = false;
  Computed result_;
  /// What the provider was last told to hold, if the task's weights are the same.
  std::span<const float> held_weights_;
};

}  // namespace holdfast
