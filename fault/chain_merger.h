#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/layer_merge.h"
#include "core/protocol/actor.h"

namespace holdfast {

/// Keeps the chain of row files short by merging its layers in the background, so that servers
/// which save after every segment never have to write all their rows again.
///
/// Layers of like size are merged first, and the newest are left alone for readers that follow the
/// job. A small merge goes ahead of a large one that is under way. One that fails costs only time.
class ChainMerger {
 public:
  /// `on_damage` is called with the step of a merge that has met a damaged layer.
  ChainMerger(Context& context, std::function<void(Step)> on_damage)
      : context_(context), on_damage_(std::move(on_damage)) {}

  /// Puts the layers that have been merged into `chain`.
  void adopt(std::vector<RowFileSet>& chain);
  /// Begins a merge if the chain is getting long. No pruning may be under way.
  void start(std::span<const RowFileSet> chain);
  /// The files that are being written, or have yet to be adopted.
  std::set<std::string> files() const;

 private:
  struct Merge {
    std::vector<RowFileSet> inputs;
    std::vector<std::string> names;
    /// Belongs to the background thread until `is_done`.
    std::unique_ptr<LayerMerge> work;
    bool is_done = false;
  };

  void run_next_piece();

  Context& context_;
  std::function<void(Step)> on_damage_;
  /// Oldest first. Each has later layers than the one before, which bounds their number.
  std::vector<std::shared_ptr<Merge>> merges_;
  bool is_running_ = false;
};

}  // namespace holdfast
