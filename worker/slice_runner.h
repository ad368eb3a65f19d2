#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "collectives/all_reduce.h"
#include "core/params/tree.h"
#include "core/protocol/shard_client.h"
#include "data/dataset.h"
#include "model/id_finder.h"
#include "model/trainable.h"
#include "worker/mapped_weights.h"
#include "worker/stopwatch.h"

namespace holdfast {

/// Makes a worker's data and model. All of this is called on the compute thread.
struct Workload {
  std::function<std::unique_ptr<Dataset>(Split)> open_data;
  std::function<std::unique_ptr<Trainable>()> make_model;
  /// Whose memory the model's weights and gradients are in. Its calls are in order with the
  /// model's.
  std::shared_ptr<VectorMath> math = host_math();
  /// The model leaves the host's cores free, so they read its next slices meanwhile.
  bool prefetches = false;
  /// Times the reads. The runtime's clock is the node's, and a simulation has no other.
  Instant (*clock)() = [] { return Instant(); };
};

/// Keys a slice's dropout by which examples it holds, never by who computes it.
RandomKey noise_for(std::uint64_t seed, const SliceRequest& request);

/// Slices that have been computed and added up.
struct Computed {
  std::vector<SliceReport> slices;
  /// The whole flat vector, in the job's GradientCoding; null if every slice was empty.
  std::shared_ptr<Buffer> gradient;
  /// After which the gradient is final.
  Fence fence = Fence::none;
  TableSums rows;
};

/// What becomes of the end of a task's gradient before the rest is computed.
enum class EarlyPieces : std::uint8_t {
  /// The engine pushes it to the servers.
  pushed,
  /// The caller takes it from `finished_end`.
  taken,
  /// Nobody needs it, so the backward pass does not pause.
  none
};

/// Reads and computes slices on the compute thread, one task at a time, so that the node's thread
/// stays free to answer. With tables a task has two halves: the slices are read, their rows are
/// pulled, and then they are computed. A large model's last slice pauses on its way back, so that
/// the end of the sum can be pushed meanwhile. Its calls are for the node's thread.
class SliceRunner {
 public:
  /// Starts to open the data. `on_idle` is called after that and after each stage of a task. Bad
  /// data ends in `bad_input`; any other failure is thrown out of the event loop, and ends the
  /// process.
  SliceRunner(Context& context, Workload workload, std::function<void()> on_idle);

  /// Its data is open and its model built.
  bool is_ready() const { return is_ready_; }
  bool is_usable() const { return is_ready_ && bad_input_.empty(); }
  bool is_idle() const { return is_usable() && stage_ == Stage::idle; }

  /// Computes `requests`, which are a subtree, from the shards of `weights` as of `fence`.
  void start(std::span<const SliceRequest> requests, Step version, std::span<const Payload> weights,
             EarlyPieces pieces = EarlyPieces::pushed, Fence fence = Fence::none);
  /// Asks for the rows that the task needs, or goes on with them, and sends ahead what is final of
  /// its gradient. Called after every event.
  void exchange(ShardClient& shards);
  /// Nothing unless a task is under way and has some.
  std::optional<GradientEnd> finished_end() const;
  /// The view that the task was started in is over, so it gets no rows.
  void abandon();
  /// The last task's, until the next starts; null if it could not have its rows. The caller may
  /// take the gradient.
  Computed* result() { return has_result_ ? &result_ : nullptr; }

  /// The last task's time for one slice.
  Duration slice_time() const { return slice_time_; }
  /// The worker's lanes or its view have changed, so the step under way is not timed.
  void discard_timing() { stopwatch_.discard_step(); }
  void describe(WorkerReport& report);

 private:
  enum class Stage : std::uint8_t { idle, reading, wanting_rows, awaiting_rows, computing };

  bool has_tables() const { return !context_.config.layout.tables.empty(); }
  bool is_working() const { return stage_ == Stage::reading || stage_ == Stage::computing; }
  void start_reading();
  /// Reads what the same lanes will most likely be asked for next, while the servers update.
  void read_ahead();
  void start_computing();
  void go_on_computing(std::function<void()> work);
  void conclude(const std::exception_ptr& error);
  void give_up();
  void finish(const std::exception_ptr& error);
  std::shared_ptr<Buffer> make_buffer(std::size_t count) const {
    return coding_.math().allocate(count, context_.config.memory);
  }
  void make_missing_scratch();
  /// The task's gradient as it travels.
  const std::shared_ptr<Buffer>& outgoing() const { return packed_ ? packed_ : scratch_.front(); }
  void read(SliceReport& report, Batch& batch);
  /// Fills `batches_` and `lookups_`.
  void prepare(std::vector<SliceReport>& slices);
  void gather_rows();
  /// Leaves the subtree's sums in `scratch_[depth]` and `row_sums_[depth]`. False if its slices are
  /// empty.
  bool compute(Subtree node, std::size_t depth, std::span<const float> weights);
  /// Computes the tree but for the way back of its last slice, and the additions that wait for it.
  void compute_nearly_all(std::span<const float> weights);
  /// Does those for the next piece of the gradient.
  void finish_piece();
  /// False if the slice is empty.
  bool start_slice(std::size_t slice, std::size_t depth, std::span<const float> weights);
  void finish_slice(std::size_t slice, std::size_t depth);

  Context& context_;
  std::function<void()> on_idle_;
  GradientCoding coding_;
  BufferPool gradients_;
  BufferPool packed_gradients_;
  bool is_ready_ = false;
  /// Opening the data counts as reading.
  Stage stage_ = Stage::reading;
  bool is_new_task_ = false;
  /// The last task had the lanes of the one before it.
  bool repeats_lanes_ = false;
  bool is_abandoned_ = false;
  EarlyPieces pieces_ = EarlyPieces::pushed;
  bool has_result_ = false;
  std::optional<GradientEnd> finished_end_;
  std::string bad_input_;
  /// Of this half of the task. The wait for rows is no work, and does not count.
  Instant started_;
  Duration read_for_{};
  std::size_t task_slices_ = 1;
  std::uint64_t slices_ = 0;
  Duration computed_for_{};
  Duration slice_time_{};
  Stopwatch stopwatch_;

  // The compute thread's while a task is under way.
  std::unique_ptr<Trainable> model_;
  std::unique_ptr<Dataset> data_;
  Instant (*clock_)();
  /// Between its slices. With tables all are read beforehand.
  Duration read_meanwhile_{};
  /// One for each slice if there are tables, and otherwise one for all.
  std::vector<Batch> batches_;
  /// The slices that those hold, if they were read ahead.
  std::vector<SliceReport> ahead_;
  IdFinder finder_;
  /// By slice and table.
  std::vector<std::vector<Lookup>> lookups_;
  std::vector<Payload> pulled_rows_;
  std::vector<TableSums> row_sums_;
  RowSums spare_;
  /// Servers alternate between two buffers, so each parity of the version keeps its own mappings.
  std::array<MappedWeights, 2> windows_;
  Step version_ = 0;
  std::vector<Payload> weights_;
  Fence weights_fence_ = Fence::none;
  /// What the model was last told to hold, if the task's weights may be the same.
  std::span<const float> held_weights_;
  std::vector<std::shared_ptr<Buffer>> scratch_;
  std::vector<std::shared_ptr<Buffer>> made_;
  /// Null unless the coding packs.
  std::shared_ptr<Buffer> packed_;
  bool is_packed_new_ = false;
  /// How many of `scratch_` hold sums that have yet to be added up, from the last to the first.
  std::size_t sums_ = 0;
  bool is_paused_ = false;
  /// The task's sum is final from this value on, as of the fence.
  std::size_t final_from_ = 0;
  Fence final_fence_ = Fence::none;
  Computed result_;
};

}  // namespace holdfast
