#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "allreduce/reduction.h"
#include "ps/primary.h"

namespace holdfast {

/// A member's copy of all dense parameters, with their optimizer state. It is the primary of a
/// shard that only this process pushes to, so it updates, fails, saves and reports as servers do.
class DenseCopy {
 public:
  /// Makes its buffers in the background, and fills them from the timeline's origin if it
  /// `loads_origin`. `plan` must outlive it. `on_change` is called when a task has ended.
  DenseCopy(Context& context, const Plan& plan, bool loads_origin, std::function<void()> on_change);
  DenseCopy(const DenseCopy&) = delete;
  DenseCopy& operator=(const DenseCopy&) = delete;
  ~DenseCopy() = default;

  bool is_loading() const { return !sum_; }
  /// Null until it has a version.
  Primary* primary() { return primary_ ? &*primary_ : nullptr; }
  /// Why the origin could not be loaded, until it has a version from elsewhere.
  const std::string& damage() const { return damage_; }
  /// Room for a step's summed gradient.
  const std::shared_ptr<Buffer>& sum() const { return sum_; }

  /// Adds its state to the next round.
  void send_state(Rounds& rounds, std::size_t to) const;
  /// Replaces its state with what `send_state` has sent.
  void take_state(std::span<const Consignment> shares);

  /// Makes the next version from `terms`, and saves it if it is `save_at`. False if the slices fail
  /// the job.
  bool update(std::span<const SummedSubtree> terms, Step save_at);

 private:
  struct Loaded;

  void finish_loading(Loaded& loaded, bool has_version);
  void lead(std::unique_ptr<ShardState> state);

  Context& context_;
  const Plan& plan_;
  std::function<void()> on_change_;
  /// Tells a load whether its copy is still there.
  std::shared_ptr<DenseCopy*> self_ = std::make_shared<DenseCopy*>(this);
  /// The buffers, while they hold no version.
  std::unique_ptr<ShardState> blank_;
  /// All members update at once, so no core is idle.
  Crew alone_;
  std::optional<Primary> primary_;
  std::shared_ptr<Buffer> sum_;
  std::string damage_;
  Push push_;
};

}  // namespace holdfast
