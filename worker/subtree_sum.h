#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/params/gradient_coding.h"
#include "core/params/tree.h"
#include "core/protocol/actor.h"
#include "worker/slice_input.h"

namespace holdfast {

/// Keys a slice's dropout by which examples it holds, never by who computes it.
RandomKey noise_for(std::uint64_t seed, const SliceRequest& request);

/// Slices that have been computed and added up.
struct Computed {
  std::vector<SliceReport> slices;
  /// The whole flat vector, in the job's GradientCoding; null if every slice was empty.
  std::shared_ptr<Buffer> gradient;
  /// The gradient is final once this fence has passed.
  Fence fence = Fence::none;
  TableSums rows;
};

/// Computes the slices of one subtree, and adds them along the summing tree. The last slice's
/// backward pass goes piece by piece, so that the end of the sum can travel meanwhile.
///
/// A sum is `reserve`, `begin`, `finish_piece` until `final_from` is 0, and `take`. The first and
/// the last are for the node's thread, which owns the pools of buffers. The others are for the
/// compute thread, and throw what the provider does.
class SubtreeSum {
 public:
  /// All arguments but `math` must outlive the sum. The gradients are in the memory of `math`.
  /// Construction is slow.
  SubtreeSum(const ProcessConfig& config, std::shared_ptr<VectorMath> math, SliceComputer& computer,
             SliceInput& input);

  void reserve(std::size_t slices);
  /// Does all but the last slice's backward pass, and the additions that wait for it. It fills in
  /// `slices`, which must last until `take`.
  void begin(std::span<SliceReport> slices, std::span<const float> weights);
  /// Finishes at least `least` more floats, from the end.
  void finish_piece(std::size_t least);
  /// Gives `result` the sums, and lets go of their buffers.
  void take(Computed& result);

  /// The gradient as it travels. It is final from `final_from` on, as of `fence`.
  const std::shared_ptr<Buffer>& outgoing() const { return packed_ ? packed_ : scratch_.front(); }
  std::size_t final_from() const { return final_from_; }
  Fence fence() const { return fence_; }

 private:
  std::shared_ptr<Buffer> make_buffer(std::size_t count) const {
    return coding_.math().allocate(count, config_.memory);
  }
  void make_missing_buffers();
  /// Leaves the node's sums in `scratch_[depth]` and `row_sums_[depth]`. False if its slices are
  /// empty.
  bool compute(Subtree node, std::size_t depth, std::span<const float> weights);
  /// False if the slice is empty.
  bool start_slice(std::size_t slice, std::size_t depth, std::span<const float> weights);
  void finish_slice(std::size_t slice, std::size_t depth);

  const ProcessConfig& config_;
  SliceComputer& computer_;
  SliceInput& input_;
  GradientCoding coding_;
  BufferPool gradients_;
  BufferPool packed_gradients_;

  std::span<SliceReport> slices_;
  /// The lookups of the slice that was started last.
  std::span<Lookup> lookups_;
  /// By depth in the tree.
  std::vector<std::shared_ptr<Buffer>> scratch_;
  std::vector<TableSums> row_sums_;
  RowSums spare_;
  /// Null unless the coding packs.
  std::shared_ptr<Buffer> packed_;
  /// Buffers that their pools have yet to be given.
  std::vector<std::shared_ptr<Buffer>> made_;
  bool is_packed_new_ = false;

  /// How many of `scratch_` hold sums that have yet to be added up, from the last to the first.
  std::size_t sums_ = 0;
  /// The last slice has examples, so its backward pass is still to do.
  bool is_paused_ = false;
  std::size_t final_from_ = 0;
  Fence fence_ = Fence::none;
};

}  // namespace holdfast
