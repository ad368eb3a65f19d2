#pragma once

#include <map>
#include <span>
#include <vector>

#include "checkpoint/row_file.h"
#include "checkpoint/saved_table.h"
#include "core/params/layout.h"

namespace holdfast {

/// One table as of one checkpoint. Its rows are spread over the layers of the checkpoint's chain,
/// and for each id the newest layer counts. Damage is thrown as DamagedCheckpoint.
class RowChain final : public SavedTable {
 public:
  /// `store` must outlive the chain. Nothing is read yet.
  RowChain(const Store& store, const Manifest& manifest, TableLayout table);

  /// About how many ids lie within `range`.
  std::uint64_t ids_within(IdRange range) const;
  /// Calls `take` with all that has not expired within `range`, in order, with optimizer state.
  void scan_state(IdRange range, const std::function<void(const RowRun&)>& take) const;
  /// The same, at the caller's pace: each call of the result replaces its argument with the next
  /// `bytes` or so, and is false after the last. The chain must outlive it.
  std::function<bool(RowRun&)> begin_scan(IdRange range, std::size_t bytes) const;
  /// The floats of a row with its state.
  std::size_t stride() const { return layers_.back().front().stride; }

  std::uint64_t most_rows() const override { return ids_within({}); }
  void scan(const std::function<void(const RowSet&)>& take) override;
  std::vector<bool> fetch(RowSet& rows) override;

 private:
  void fetch_from(const RowFile& file, RowSet& rows, std::vector<bool>& is_found);

  const Store& store_;
  TableLayout table_;
  Step step_;
  /// Oldest first. Each layer's files cover all ids, by rising range.
  std::vector<std::vector<RowFile>> layers_;
  /// By name, the files that `fetch` has used.
  std::map<std::string, RowFileReader> readers_;
};

/// The chain of a checkpoint that adds `layer` to `base`, which is the chain of an earlier one or
/// empty. Nothing if `layer` lacks changes that `base` lacks too.
std::optional<std::vector<RowFileSet>> extend_chain(std::span<const RowFileSet> base,
                                                    RowFileSet layer);

std::uint64_t bytes_of(const RowFileSet& layer);

/// Whether the checkpoint after one with this chain should write only what has changed. It should
/// not if the chain is as long as it may be, or its changes outweigh what they change.
bool is_worth_extending(std::span<const RowFileSet> chain, const CheckpointSpec& spec);

}  // namespace holdfast
