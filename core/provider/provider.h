#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/base/rows.h"
#include "core/params/progress.h"
#include "core/params/provided_update.h"
#include "core/provider/eval_image.h"
#include "core/provider/recipe.h"
#include "core/provider/score.h"
#include "core/provider/segment.h"
#include "core/storage/store.h"

namespace holdfast {

// The line between the core, which moves slices, gradients, versions and checkpoints, and whatever
// knows the model and its data. All calls block. Data that is wrong throws InputError, and any
// other failure Error.

/// Takes a lookup for each table, and fills in the rows of its ids. It may wait for the servers. It
/// throws Error if the rows will not come, and what is being computed then counts for nothing.
using RowSource = std::function<void(std::vector<Lookup>&)>;

/// Reads and computes one worker's slices. One thread at a time may use it; any may call
/// `waiting_for`.
///
/// Equal requests give equal examples, and equal examples, noise and weights give the same bytes,
/// whoever computes them and whatever came before. Garbage weights give garbage, never a crash.
class SliceComputer {
 public:
  virtual ~SliceComputer() = default;

  /// Reads the examples of `slice.request` and keeps them in `slot`, in place of what that held.
  /// Slots are small numbers. Sets the slice's next cursor, examples, omissions and damage. For
  /// each table, `lookups` gets the examples' ids and occurrences, and room for their rows.
  ///
  /// The cursor is dry as soon as the lane has no example left, so a slice is short or empty only
  /// at a lane's end. The lanes of an epoch hold every example once.
  virtual void read(std::size_t slot, SliceReport& slice, std::vector<Lookup>& lookups) = 0;

  /// Called once, before any slice. True if the model's ids are known only as it computes. Its
  /// `read` then leaves the lookups alone, and its `start` gets rows from a copy of `source`, and
  /// fills in the ids and occurrences of the lookups' gradients too.
  virtual bool take_row_source(const RowSource& /*source*/) { return false; }

  /// For a job with `data.follow`: the slices that come next are of `segment`. Nothing lets go of
  /// the last one's files. It reads nothing, and comes between two slices.
  virtual void use_segment(const std::optional<Segment>& /*segment*/) {}

  /// Promises that `weights`, which are of `version`, keep their values until the next call, so
  /// that they need be fetched only once for several slices.
  virtual void hold_weights(std::span<const float> /*weights*/, Step /*version*/) {}

  /// Starts to compute the examples in `slot`, which is not empty. The sum of their gradients
  /// overwrites `gradient` and the lookups' gradients. `noise` keys all that is random, and the
  /// lookups have their rows. The arguments last until `backward_to` has returned 0.
  virtual void start(std::size_t slot, RandomKey noise, std::span<const float> weights,
                     std::span<Lookup> lookups, std::span<float> gradient) = 0;
  /// Runs the backward pass until the gradient is final from `offset` on, so that its end can
  /// travel meanwhile. Returns the offset from which it is final, which may be lower.
  virtual std::size_t backward_to(std::size_t offset) = 0;
  /// Sets the slice's loss, its weight and all that follows its damage, once `backward_to` has
  /// returned 0.
  virtual void finish(SliceReport& slice) = 0;

  /// Takes a step of the layout's ProvidedOptimizer. Equal arguments give the same bytes. It may
  /// come between two calls of `backward_to`. Returns why the model's code has failed, or nothing.
  virtual std::optional<std::string> update(const ProvidedUpdate& /*update*/) {
    return "this provider has no optimizer";
  }

  /// The file that a read has been waiting for longest; empty if none. Any thread may ask.
  virtual std::string waiting_for() const { return {}; }
};

/// The weights of a checkpoint or an export. For one thread at a time.
class WeightReader {
 public:
  virtual ~WeightReader() = default;

  /// The flat vector, and the frozen tensors after it.
  virtual std::span<const float> dense() const = 0;
  /// How many batches are worth giving to one `look_up`.
  virtual std::size_t batches_at_once() const = 0;
  /// Fills in the rows of each batch's lookups. An id without a row reads as zeros.
  virtual void look_up(std::span<std::vector<Lookup>> batches) = 0;
};

/// Every evaluation cuts its data into this many parts, whoever does it, because the other examples
/// in a batch decide how an answer is rounded.
inline constexpr std::uint32_t kEvaluationParts = 16;

/// Which examples to evaluate.
struct EvalRange {
  /// Nothing for all parts.
  std::optional<std::uint32_t> part;
  /// 0 for no limit. A limit is shared among the parts, so that sorted data is sampled fairly.
  std::uint64_t max_examples = 0;
};

/// What an evaluation has found.
struct EvalResult {
  std::uint64_t examples = 0;
  /// What scores are made from, in a form that only the provider reads. It is never empty, and for
  /// one part it fits in a message.
  std::vector<std::byte> sums;
  Omissions omitted;
  /// Names the last damaged record.
  std::string damage;
};

/// Evaluates saved weights. One thread at a time may use it; any may call `waiting_for`.
class PartEvaluator {
 public:
  virtual ~PartEvaluator() = default;

  /// `examples` counts up as it goes, for another thread to show.
  virtual EvalResult evaluate(WeightReader& weights, const EvalRange& range,
                              std::atomic<std::uint64_t>& examples) = 0;
  /// Pictures of what the model makes of a few examples. Together they fit in a message.
  virtual std::vector<EvalImage> draw_images(WeightReader& /*weights*/) { return {}; }
  /// The file that a read has been waiting for longest; empty if none. Any thread may ask.
  virtual std::string waiting_for() const { return {}; }
};

/// One job's model and data. Any thread may call it, and it outlives what it opens.
class Provider {
 public:
  virtual ~Provider() = default;

  // For the chief, before step 1.

  virtual ModelDescription describe() const = 0;
  /// Throws InputError unless the cursors of a checkpoint of `saved` mean the same examples to
  /// `wanted`.
  virtual void require_same_data(const Recipe& saved, const Recipe& wanted) const = 0;
  /// Writes what the description leaves to the model directory: the frozen tensors, and the
  /// checkpoint of step 0.
  virtual void write_initial_weights(Store& store, const Recipe& recipe) const = 0;

  // For workers and evaluators.

  /// `store` is the model directory.
  virtual std::unique_ptr<SliceComputer> open_training(const Store& store) const = 0;
  virtual std::unique_ptr<PartEvaluator> open_evaluation() const = 0;
  /// For a job with `data.follow`: evaluates on the segment's examples.
  virtual std::unique_ptr<PartEvaluator> open_segment(const Segment& /*segment*/) const {
    throw InputError("this provider cannot follow its data");
  }
  /// "loss" and the metrics, from the sums of some ranges. The parts in their order give the same
  /// bits as one range of all parts.
  virtual std::vector<Score> score(std::span<const std::vector<std::byte>> sums) const = 0;
};

}  // namespace holdfast
