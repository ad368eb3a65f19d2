#pragma once

#include <condition_variable>
#include <ctime>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "core/storage/cloud/bucket.h"
#include "core/storage/model_directory.h"

namespace holdfast {

/// Has the kernel kill this process at a time that can be put off. That works on a process that is
/// stopped, and counts the time for which the host is suspended.
class KillTimer {
 public:
  /// Throws Error.
  KillTimer();
  KillTimer(const KillTimer&) = delete;
  KillTimer& operator=(const KillTimer&) = delete;
  KillTimer(KillTimer&&) = delete;
  KillTimer& operator=(KillTimer&&) = delete;
  ~KillTimer();

  void set(Instant when);
  void clear();

 private:
  timer_t timer_{};
};

/// A Lock in a bucket: an object that its holder keeps rewriting, each time on condition that it is
/// unchanged. A successor may take it once it has seen one version last for the holder's whole
/// term. The holder counts from before it sent that version, and is dead before the term is over.
/// So each side reads only its own clock.
class Lease final : public Lock {
 public:
  /// How long a request may take for a renewal to have several tries.
  static HttpLimits limits_for(Duration term);

  /// Null if its holder is alive. Takes up to a term. Throws Error.
  static std::unique_ptr<Lease> acquire(std::unique_ptr<Bucket> bucket, std::string key,
                                        Duration term, const LockOwner& lock_owner);
  /// Goes by the service's clock, so it is for reports and never for taking over. Throws Error.
  static bool is_held(const Bucket& bucket, std::string_view key);

  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  Lease(Lease&&) = delete;
  Lease& operator=(Lease&&) = delete;
  /// Frees it for a successor at once, if the bucket answers.
  ~Lease() override;

 private:
  enum class State : std::uint8_t { held, released };

  Lease(std::unique_ptr<Bucket> bucket, std::string key, Duration term, LockOwner lock_owner);

  /// False if the object has become somebody else's.
  bool write(State state);
  void keep_renewing();
  void enforce_expiry();

  std::unique_ptr<Bucket> bucket_;
  std::string key_;
  Duration term_;
  LockOwner lock_owner_;
  std::string owner_;
  /// `version_` and `writes_` belong to whichever thread is renewing.
  std::string version_;
  std::uint64_t writes_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Taken just before sending the last write that is known to have got through.
  Instant renewed_;
  std::string last_error_;
  bool is_taken_ = false;
  bool is_ending_ = false;
  KillTimer kill_timer_;
  std::jthread renewer_;
  std::jthread watcher_;
};

}  // namespace holdfast
