#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/log.h"
#include "core/storage/lease_store.h"

namespace holdfast {

/// A file that has this text for as long as a directory is one job's.
struct WriteFence {
  std::string name;
  std::string text;
};

/// A Store with the rest of what a job needs from its directory, in a file system or in a bucket.
/// Calls block, and throw Error.
class ModelDirectory : public LeaseStore {
 public:
  /// Call it before other threads use this object. A file system's directory then checks the fence
  /// before each change. In a bucket that would double the requests, so the caller does it now and
  /// then.
  void set_fence(WriteFence fence) { fence_ = std::move(fence); }
  void check_fence() const final;

  /// Checks what can be checked without writing. Throws InputError with the bare reason.
  virtual void check_usable() const = 0;
  /// Throws InputError, with the bare reason, if this cannot be a directory that is there.
  virtual void check_present() const = 0;

  /// The file's text, less trailing white space. If there is no such file, it is made of 64 random
  /// hexadecimal digits; processes that race all get the same.
  virtual std::string secret(std::string_view name) = 0;
  /// A quick way to append whole lines, which drops those that cannot be written. It must not be
  /// called once this object is gone.
  virtual Log appender(std::string_view name) = 0;
  /// Removes what it can of the temporary files whose writers have died. Writes under way are safe.
  virtual void remove_leftovers() = 0;

 private:
  std::optional<WriteFence> fence_;
};

/// `location` is a path, or a gs:// or s3:// URL. Touches nothing. Throws InputError.
std::unique_ptr<ModelDirectory> open_model_directory(const std::string& location);

/// The same, with requests that give up soon enough for a lease to have several tries.
std::unique_ptr<LeaseStore> open_lease_store(const std::string& location);

/// A spelling that means the same in any working directory, and is equal for equal places.
std::string absolute_location(const std::string& location);

}  // namespace holdfast
