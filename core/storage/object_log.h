#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/storage/cloud/bucket.h"

namespace holdfast {

/// Appends to an object by writing it again, on condition that nobody else has meanwhile. When it
/// has grown large, its text moves to the next of KEY.000001, KEY.000002 and so on. For one thread.
class ObjectLog {
 public:
  ObjectLog(Bucket& bucket, std::string key) : bucket_(bucket), key_(std::move(key)) {}

  /// Throws Error.
  void append(std::string_view lines);

 private:
  void set_aside(const std::string& text);

  Bucket& bucket_;
  std::string key_;
  /// What this writer last wrote, which saves reading it.
  std::optional<Object> last_;
};

}  // namespace holdfast
