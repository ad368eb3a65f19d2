#include "worker/subtree_sum.h"

#include <algorithm>
#include <utility>

#include "core/params/row_sums.h"

namespace holdfast {

RandomKey noise_for(std::uint64_t seed, const SliceRequest& request) {
  return RandomKey(seed)
      .with("noise")
      .with(index_of(request.lane))
      .with(request.from.epoch)
      .with(request.from.window)
      .with(request.from.taken);
}

SubtreeSum::SubtreeSum(const ProcessConfig& config, std::shared_ptr<VectorMath> math,
                       SliceComputer& computer, SliceInput& input)
    : config_(config),
      computer_(computer),
      input_(input),
      coding_(config.job.cluster.compression, std::move(math)),
      gradients_([this] { return make_buffer(config_.blocks.floats); }),
      packed_gradients_([this] { return make_buffer(coding_.floats_for(config_.blocks.floats)); }) {
  gradients_.reserve(1);
}

void SubtreeSum::reserve(std::size_t slices) {
  const Subtree root{.count = static_cast<std::uint32_t>(slices)};
  while (scratch_.size() <= root.height()) scratch_.push_back(gradients_.take_free());
  packed_ = packed_gradients_.take_free();
  row_sums_.resize(std::max(row_sums_.size(), scratch_.size()));
}

// Touching a large model's pages takes longer than the node's thread may be away.
void SubtreeSum::make_missing_buffers() {
  for (std::shared_ptr<Buffer>& buffer : scratch_) {
    if (!buffer) buffer = made_.emplace_back(gradients_.make());
  }
  if (!coding_.is_packed() || packed_) return;
  packed_ = packed_gradients_.make();
  is_packed_new_ = true;
}

void SubtreeSum::begin(std::span<SliceReport> slices, std::span<const float> weights) {
  make_missing_buffers();
  slices_ = slices;
  sums_ = 0;
  final_from_ = config_.blocks.floats;
  Subtree node{.count = static_cast<std::uint32_t>(slices.size())};
  for (; node.count > 1; node = node.right()) {
    if (compute(node.left(), sums_, weights)) ++sums_;
  }
  is_paused_ = start_slice(node.first, sums_, weights);
  if (is_paused_) ++sums_;
}

bool SubtreeSum::compute(Subtree node, std::size_t depth, std::span<const float> weights) {
  if (node.count == 1) {
    if (!start_slice(node.first, depth, weights)) return false;
    computer_.backward_to(0);
    finish_slice(node.first, depth);
    return true;
  }
  if (!compute(node.left(), depth, weights)) return compute(node.right(), depth, weights);
  if (compute(node.right(), depth + 1, weights)) {
    coding_.add(scratch_[depth]->values(), scratch_[depth + 1]->values(),
                scratch_[depth]->values());
    add_to(row_sums_[depth], row_sums_[depth + 1], spare_);
  }
  return true;
}

bool SubtreeSum::start_slice(std::size_t slice, std::size_t depth, std::span<const float> weights) {
  SliceReport& report = slices_[slice];
  const SliceInput::Ready ready = input_.prepare(slice, report);
  if (report.examples == 0) return false;
  lookups_ = ready.lookups;
  computer_.start(ready.slot, noise_for(config_.job.seed, report.request), weights, lookups_,
                  scratch_[depth]->values());
  return true;
}

void SubtreeSum::finish_slice(std::size_t slice, std::size_t depth) {
  computer_.finish(slices_[slice]);
  row_sums_[depth].resize(lookups_.size());
  for (std::size_t table = 0; table < lookups_.size(); ++table) {
    std::swap(row_sums_[depth][table], lookups_[table].gradient);
  }
}

void SubtreeSum::finish_piece(std::size_t least) {
  const std::size_t block = config_.blocks.block_floats;
  const std::size_t end = final_from_;
  const std::size_t reached = is_paused_ ? computer_.backward_to(end - std::min(end, least)) : 0;
  final_from_ = (reached + block - 1) / block * block;
  const bool is_done = final_from_ == 0;
  if (is_done && is_paused_) finish_slice(slices_.size() - 1, sums_ - 1);

  const auto piece = [&](std::size_t depth) {
    return scratch_[depth]->values().subspan(final_from_, end - final_from_);
  };
  for (std::size_t depth = sums_; depth-- > 1;) {
    coding_.add(piece(depth - 1), piece(depth), piece(depth - 1));
    if (is_done) add_to(row_sums_[depth - 1], row_sums_[depth], spare_);
  }
  if (packed_ && sums_ > 0) {
    coding_.encode(piece(0), packed_->values().subspan(coding_.floats_for(final_from_),
                                                       coding_.floats_for(end - final_from_)));
  }
  fence_ = coding_.math().fence();
}

void SubtreeSum::take(Computed& result) {
  result.fence = fence_;
  if (sums_ > 0) {
    result.gradient = outgoing();
    std::swap(result.rows, row_sums_.front());
  } else {
    result.rows.clear();
  }
  scratch_.clear();
  if (std::exchange(is_packed_new_, false)) packed_gradients_.add(packed_);
  packed_.reset();
  for (std::shared_ptr<Buffer>& buffer : std::exchange(made_, {}))
    gradients_.add(std::move(buffer));
}

}  // namespace holdfast
