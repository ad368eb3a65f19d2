#pragma once

#include <fmt/core.h>

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "core/base/clock.h"
#include "core/base/hash.h"
#include "core/base/ids.h"
#include "core/base/log.h"
#include "core/base/random.h"
#include "core/storage/term.h"
#include "tests/sim/cost_meter.h"

namespace holdfast::sim {

/// The simulated clock, its queue of events, and every random draw of a run, so that a seed replays
/// exactly. All of the simulator runs in one thread.
class World {
 public:
  /// `log` may be empty.
  World(std::uint64_t seed, Log log) : random_(RandomKey(seed)), log_(std::move(log)) {}
  /// A world without chance, for scripts. A draw's answer depends on its arguments alone, so a new
  /// draw changes no other: a delay is its mean, no `chance` comes up, and a choice is the last
  /// one.
  static World scripted(Log log) { return World(std::move(log)); }

  Instant now() const { return now_; }
  Duration elapsed() const { return now_ - kStart; }
  /// Events of one instant run in the order in which they were scheduled.
  void at(Instant when, std::function<void()> event) { events_.emplace(when, std::move(event)); }
  void after(Duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  /// Runs the next event. False if there is none.
  bool step() {
    if (events_.empty()) return false;
    const auto next = events_.extract(events_.begin());
    now_ = next.key();
    next.mapped()();
    return true;
  }

  Incarnation new_incarnation() {
    return static_cast<Incarnation>(random_ ? random_->bits() : ++incarnations_);
  }
  std::size_t below(std::size_t bound) { return random_ ? random_->below(bound) : bound - 1; }
  std::uint32_t between(std::uint32_t least, std::uint32_t most) {
    return least + static_cast<std::uint32_t>(below(most - least + 1));
  }
  bool chance(double probability) { return random_ && random_->uniform() < probability; }
  /// Mostly short, and now and then nearly `longest`: races need both.
  Duration up_to(Duration longest) {
    if (!random_) return longest / 4;
    const double share = random_->uniform();
    return from_seconds(to_seconds(longest) * share * share * share);
  }
  template <class Choices>
  auto pick(const Choices& choices) {
    return choices[below(std::size(choices))];
  }

  /// Adds to the run's history, of which only a digest is kept unless there is a log.
  void note(std::string_view line) {
    mix(hash_text(line));
    if (log_) log_(fmt::format("{:8.4f} {}", to_seconds(elapsed()), line));
  }
  void mix(std::uint64_t fact) {
    digest_ = RandomKey(digest_ ^ now_.time_since_epoch().count()).bits(fact);
  }
  std::uint64_t digest() const { return digest_; }

  CostMeter cost_meter;
  /// While a master runs a background task: its term.
  std::optional<Term> acting_term;

 private:
  /// Far from zero, as a real monotonic clock is.
  static constexpr Instant kStart{std::chrono::hours(1)};

  explicit World(Log log) : log_(std::move(log)) {}

  Instant now_ = kStart;
  std::multimap<Instant, std::function<void()>> events_;
  /// Nothing in a scripted world, which counts its incarnations instead.
  std::optional<RandomStream> random_;
  std::uint64_t incarnations_ = 0;
  Log log_;
  std::uint64_t digest_ = 0;
};

}  // namespace holdfast::sim
