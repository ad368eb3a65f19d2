#include "core/storage/lease.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/thread.h"
#include "core/storage/draft.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLookEvery = 200ms;
/// Dates come in whole seconds.
constexpr Duration kAgeError = 1s;
constexpr std::uint64_t kMostMilliseconds = 3'600'000;
constexpr int kMostOwnVersions = 3;

Duration renew_every(Duration term) { return std::max(term / 6, kRewriteEvery); }
Duration give_up_after(Duration term) { return term * 8 / 10; }
/// The rest is for writes that are on their way, and for clocks that run at different speeds.
Duration die_after(Duration term) { return term * 9 / 10; }

/// Nothing if it has been released, or is no lease at all.
std::optional<Duration> term_of(const std::optional<Object>& lease) {
  if (!lease) return std::nullopt;
  const JsonFields fields(lease->text);
  const std::optional<std::uint64_t> term = parse_decimal(fields["milliseconds"]);
  if (!term || fields["state"] != "held") return std::nullopt;
  return std::chrono::milliseconds(std::min(*term, kMostMilliseconds));
}

bool changes_within(const Bucket& bucket, std::string_view key, const ObjectInfo& seen,
                    Duration term) {
  const Instant end = Instant::clock::now() + term;
  for (Instant now = Instant::clock::now(); now < end; now = Instant::clock::now()) {
    std::this_thread::sleep_until(std::min(end, now + kLookEvery));
    const std::optional<ObjectInfo> info = bucket.stat(key);
    if (!info || info->version != seen.version) return true;
  }
  return false;
}

}  // namespace

KillTimer::KillTimer() {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  if (::timer_create(CLOCK_BOOTTIME, &event, &timer_) != 0 &&
      ::timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) {
    throw Error(with_errno("cannot make the lease's timer"));
  }
}

KillTimer::~KillTimer() { ::timer_delete(timer_); }

void KillTimer::set(Instant when) {
  const Duration left = std::max<Duration>(when - Instant::clock::now(), 1ns);
  const itimerspec time{.it_value = {.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()}};
  ::timer_settime(timer_, 0, &time, nullptr);
}

void KillTimer::clear() {
  const itimerspec never{};
  ::timer_settime(timer_, 0, &never, nullptr);
}

HttpLimits Lease::limits_for(Duration term) {
  return {.stall = term / 5, .timeout = term * 2 / 5};
}

Lease::Lease(std::unique_ptr<Bucket> bucket, std::string key, Duration term, LockOwner lock_owner)
    : bucket_(std::move(bucket)),
      key_(std::move(key)),
      term_(term),
      lock_owner_(std::move(lock_owner)),
      owner_(random_hex(16)) {}

std::unique_ptr<Lease> Lease::acquire(std::unique_ptr<Bucket> bucket, std::string key,
                                      Duration term, const LockOwner& lock_owner) {
  std::optional<Object> seen = bucket->get_versioned(key);
  if (const std::optional<Duration> theirs = term_of(seen)) {
    lock_owner.say(fmt::format("waiting up to {} to see whether the holder of {} is alive",
                               to_string(*theirs), bucket->locate(key)));
    if (changes_within(*bucket, key, seen->info, *theirs)) {
      seen = bucket->get_versioned(key);
      if (term_of(seen)) return nullptr;
    }
  }
  std::unique_ptr<Lease> lease(new Lease(std::move(bucket), std::move(key), term, lock_owner));
  if (seen) lease->version_ = seen->info.version;
  lease->renewed_ = Instant::clock::now();
  if (!lease->write(State::held)) return nullptr;
  if (Instant::clock::now() > lease->renewed_ + give_up_after(term)) {
    throw Error(fmt::format("cannot hold {}: writing it took most of its term of {}",
                            lease->bucket_->locate(lease->key_), to_string(term)));
  }
  lease->kill_timer_.set(lease->renewed_ + die_after(term));
  lease->watcher_ = start_thread("lease-watch", [&self = *lease] { self.keep_watch(); });
  lease->renewer_ = start_thread("lease-renewal", [&self = *lease] { self.keep_renewing(); });
  return lease;
}

bool Lease::is_held(const Bucket& bucket, std::string_view key) {
  const std::optional<Object> seen = bucket.get_versioned(key);
  const std::optional<Duration> term = term_of(seen);
  if (!term) return false;
  if (seen->info.age) return *seen->info.age < *term + kAgeError;
  return changes_within(bucket, key, seen->info, *term) && term_of(bucket.get_versioned(key));
}

Lease::~Lease() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
    kill_timer_.clear();
  }
  changed_.notify_all();
  if (!renewer_.joinable()) return;
  renewer_.join();
  try {
    if (!is_taken_) write(State::released);
  } catch (const Error&) {
    return;  // It lapses by itself.
  }
}

bool Lease::write(State state) {
  for (int attempt = 0; attempt < kMostOwnVersions; ++attempt) {
    // The count makes each text new, and with it S3's ETag.
    const std::string text =
        fmt::format(R"({{"state": "{}", "owner": "{}", "write": {}, "milliseconds": {}}})",
                    state == State::held ? "held" : "released", owner_, ++writes_, term_ / 1ms);
    if (std::optional<std::string> version = bucket_->put_if(key_, text, version_)) {
      version_ = std::move(*version);
      return true;
    }
    // A write whose answer was lost may have got through: this one, or an earlier one.
    const std::optional<Object> found = bucket_->get_versioned(key_);
    if (!found || JsonFields(found->text)["owner"] != owner_) return false;
    version_ = found->info.version;
    if (found->text == text) return true;
  }
  throw Error(fmt::format("cannot write {}: its condition keeps failing", bucket_->locate(key_)));
}

void Lease::keep_renewing() {
  std::unique_lock lock(mutex_);
  Instant due = renewed_ + renew_every(term_);
  while (!is_taken_ && !changed_.wait_until(lock, due, [&] { return is_ending_; })) {
    lock.unlock();
    const Instant sent = Instant::clock::now();
    std::string trouble;
    bool is_ours = true;
    try {
      is_ours = write(State::held);
    } catch (const Error& error) {
      trouble = error.what();
    }
    lock.lock();
    trouble_ = std::move(trouble);
    is_taken_ = !is_ours;
    due = Instant::clock::now() + kLookEvery;
    if (is_ours && trouble_.empty() && !is_ending_) {
      renewed_ = sent;
      kill_timer_.set(renewed_ + die_after(term_));
      due = sent + renew_every(term_);
    }
    changed_.notify_all();
  }
}

void Lease::keep_watch() {
  std::unique_lock lock(mutex_);
  while (!is_ending_ && !is_taken_ && Instant::clock::now() < renewed_ + give_up_after(term_)) {
    changed_.wait_until(lock, renewed_ + give_up_after(term_));
  }
  if (is_ending_) return;
  const std::string lease = bucket_->locate(key_);
  lock_owner_.on_loss(is_taken_ ? fmt::format("the lease {} was taken or removed", lease)
                                : fmt::format("the lease {} could not be renewed for {} ({})",
                                              lease, to_string(give_up_after(term_)),
                                              trouble_.empty() ? "no answer came" : trouble_));
}

}  // namespace holdfast
