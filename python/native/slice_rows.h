#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "core/params/row_run.h"
#include "core/params/row_sums.h"
#include "core/provider/provider.h"
#include "model/id_finder.h"

namespace holdfast {

/// The rows that the calls of `holdfast.Embedding` in one slice have asked for, and their
/// gradients. An id is fetched once, so all calls see the same row. For one thread at a time.
class SliceRows {
 public:
  SliceRows(std::span<const TableLayout> tables, RowSource source);

  /// Forgets the last slice.
  void begin();
  /// Says that these ids will probably be looked up, so that the next fetch gets them too.
  void expect_ids(std::size_t table, std::span<const std::int64_t> ids,
                  std::optional<std::int64_t> padding);
  /// Writes the row of each of `ids` to `vectors`, with zeros for `padding`. Returns the call's
  /// number. Throws what the source does.
  std::size_t look_up(std::size_t table, std::span<const std::int64_t> ids,
                      std::optional<std::int64_t> padding, float* vectors);
  /// Adds `weight` times the gradient of a call's `vectors`, at most once for each call. Only now
  /// do its ids count as used.
  void add_gradient(std::size_t call, const float* gradient, float weight);
  /// By table. The caller may take them.
  TableSums& gradients() { return sums_; }

  /// An exception cannot pass through Python, so it waits here until Python has returned.
  void keep_failure(std::exception_ptr failure) { failure_ = std::move(failure); }
  void rethrow_failure();

 private:
  struct Call {
    std::size_t table = 0;
    /// Its `places` have an entry for padding too.
    Lookup lookup;
  };

  void find_ids(std::span<const std::int64_t> ids, std::optional<std::int64_t> padding,
                Lookup& lookup);
  /// Adds to `request_` those of the rising `ids` that are not held. False if all are.
  bool want(std::size_t table, std::span<const RowId> ids);
  /// Moves `request_` to `held_`, with its rows.
  void fetch();
  void hold(Lookup& fetched, std::size_t width, RowSet& held);

  std::vector<std::size_t> widths_;
  RowSource source_;
  std::exception_ptr failure_;
  /// By table.
  std::vector<RowSet> held_;
  std::vector<Lookup> request_;
  TableSums sums_;
  /// The first `call_count_` are this slice's, and the rest keep their memory.
  std::vector<Call> calls_;
  std::size_t call_count_ = 0;

  // Working memory.
  IdFinder finder_;
  Batch batch_;
  std::vector<Lookup> found_;
  Lookup expected_;
  std::vector<RowId> missing_;
  std::vector<const float*> row_of_;
  RowSet merged_;
  TableSums addend_;
  RowSums spare_;
};

}  // namespace holdfast
