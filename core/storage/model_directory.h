#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/log.h"
#include "core/storage/store.h"

namespace holdfast {

/// A name in a model directory that one process has to itself, until this object or the process
/// ends.
class Lock {
 public:
  virtual ~Lock() = default;

  /// False once the name has been removed or replaced. A lease always says true, and calls
  /// `LockOwner::on_loss` instead.
  virtual bool is_kept() const { return true; }
};

/// A file that has this text for as long as a directory is one job's.
struct WriteFence {
  std::string name;
  std::string text;
};

/// How a bucket's lease reaches whoever takes it. A file system's lock calls neither function.
struct LockOwner {
  /// Told what `try_lock` is waiting for.
  Log say;
  /// Called on another thread if the lease cannot be kept. It must end the process, and all that
  /// writes for it, at once: the kernel kills the process soon after.
  std::function<void(std::string_view why)> on_loss;
};

/// A Store with the rest of what a job needs from its directory, in a file system or in a bucket.
/// Calls block, and throw Error.
class ModelDirectory : public Store {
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

  /// Null if the lock is held, by this process too. It may outlive this object.
  virtual std::unique_ptr<Lock> try_lock(std::string_view name, const LockOwner& lock_owner) = 0;
  /// Needs only read access. In a bucket it is true for some seconds after the holder's death.
  virtual bool is_held(std::string_view name) const = 0;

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

/// A spelling that means the same in any working directory, and is equal for equal places.
std::string absolute_location(const std::string& location);

}  // namespace holdfast
