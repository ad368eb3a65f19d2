#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/protocol/actor.h"
#include "fault/record.h"

namespace holdfast {

/// Keeps the master's record on disk. Changes made during one write go out together in the next,
/// and a write that fails is tried again.
class RecordWriter {
 public:
  /// Counts changes.
  enum class Entry : std::uint64_t { none = 0 };

  /// `on_written` is called after each write, whether it worked or not.
  RecordWriter(Context& context, MasterRecord record, std::function<void()> on_written)
      : context_(context), record_(std::move(record)), on_written_(std::move(on_written)) {}

  const MasterRecord& record() const { return record_; }
  /// The record, for a change that the next `flush` writes.
  MasterRecord& change() {
    latest_ = successor(latest_);
    return record_;
  }
  Entry latest() const { return latest_; }
  bool is_durable(Entry entry) const { return entry <= durable_; }

  void flush();
  /// Makes no more writes, and returns the record's text for a caller who will make the last.
  std::string close() {
    is_closed_ = true;
    return to_json(record_);
  }
  /// Why the last write failed; empty if it did not.
  const std::string& error() const { return error_; }

 private:
  Context& context_;
  MasterRecord record_;
  std::function<void()> on_written_;
  Entry latest_ = Entry::none;
  Entry durable_ = Entry::none;
  bool is_writing_ = false;
  bool is_closed_ = false;
  Instant retry_at_;
  std::string error_;
};

}  // namespace holdfast
