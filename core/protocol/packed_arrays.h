#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "core/base/buffer.h"
#include "core/params/layout.h"
#include "core/params/row_run.h"
#include "core/params/row_sums.h"

// Ids and rows are too large for a message, and travel as a payload: arrays end to end, each after
// its size in bytes as 64 bits.

namespace holdfast {

/// Packs arrays into payloads, in buffers that it reuses once nobody points to them. For one
/// thread.
class PackedArrayWriter {
 public:
  explicit PackedArrayWriter(Memory memory) : pool_(memory) {}

  /// `array` must stay as it is until `seal`.
  template <class T>
  void add(std::span<const T> array) {
    static_assert(sizeof(T) % sizeof(float) == 0);
    arrays_.push_back(std::as_bytes(array));
  }
  /// Copies what has been added since the last call.
  Payload seal();

 private:
  ElasticPool pool_;
  std::vector<std::span<const std::byte>> arrays_;
};

/// Copies the arrays out of a payload. A sender that no longer needs an answer may have reused its
/// memory, so any bytes must be harmless.
class PackedArrayReader {
 public:
  explicit PackedArrayReader(const Payload& payload) : rest_(std::as_bytes(payload.values())) {}

  bool is_done() const { return rest_.empty(); }

  /// Reads the next array. False if what comes next is no array of `T`.
  template <class T>
  [[nodiscard]] bool take(std::vector<T>& array) {
    const std::optional<std::span<const std::byte>> bytes = next();
    if (!bytes || bytes->size() % sizeof(T) != 0) return false;
    array.resize(bytes->size() / sizeof(T));
    if (!array.empty()) std::memcpy(array.data(), bytes->data(), bytes->size());
    return true;
  }
  /// As `take`, and also false unless the ids rise and lie within `range`.
  [[nodiscard]] bool take_ids(std::vector<RowId>& ids, IdRange range);

 private:
  std::optional<std::span<const std::byte>> next();

  std::span<const std::byte> rest_;
};

/// The part of `sums` within `range`.
Payload pack(const TableSums& sums, IdRange range, PackedArrayWriter& writer);
/// The inverse of `pack`; the empty payload gives no sums. False if the payload is malformed.
[[nodiscard]] bool unpack(const Payload& payload, std::span<const TableLayout> tables,
                          IdRange range, TableSums& sums);

}  // namespace holdfast
