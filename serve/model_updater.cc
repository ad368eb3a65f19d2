#include "serve/model_updater.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "checkpoint/catalogue.h"
#include "core/base/awake_clock.h"
#include "core/base/error_kind.h"
#include "core/base/text.h"
#include "core/base/thread.h"
#include "core/storage/file_names.h"

namespace holdfast {
namespace {

/// An export is two files, which nothing ties together, so both must have stood still for this
/// long.
constexpr Duration kExportAtRest = std::chrono::seconds(1);
// What has failed is tried again, since a copy may be under way, or someone may restore a file.
constexpr Duration kFirstRetry = std::chrono::seconds(1);
constexpr Duration kLongestRetry = std::chrono::minutes(10);
/// So many publications in a row may be pruned during their load before that is a failure.
constexpr int kMostOvertaken = 20;
constexpr std::size_t kMostTold = 16;

bool is_users_mistake(const std::exception_ptr& error) {
  return is_error_of<NotBuiltIn>(error) || is_error_of<WrongLayers>(error);
}

}  // namespace

ModelUpdater::ModelUpdater(const ModelDirectory& store, LoaderSettings settings,
                           ResponderPool& pool, Log say)
    : store_(store),
      loader_(store, std::move(settings)),
      pool_(pool),
      say_(std::move(say)),
      watch_(store, loader_.settings().weights) {}

ModelUpdater::~ModelUpdater() { stop({}); }

void ModelUpdater::load_first() {
  try {
    look(awake_now(), LoadCause::asked);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

void ModelUpdater::start(std::function<void()> on_first) {
  on_first_ = std::move(on_first);
  const std::scoped_lock lock(mutex_);
  thread_ = start_thread("update", [this] { run(); });
  is_running_ = true;
}

void ModelUpdater::reload() {
  const std::scoped_lock lock(mutex_);
  is_asked_ = true;
  changed_.notify_all();
}

bool ModelUpdater::stop(Duration timeout) {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
  return changed_.wait_for(lock, timeout, [&] { return !is_running_; });
}

UpdateFigures ModelUpdater::figures() const {
  const std::scoped_lock lock(mutex_);
  return figures_;
}

void ModelUpdater::run() {
  std::unique_lock lock(mutex_);
  const auto is_called = [&] { return is_asked_ || is_stopping_; };
  while (true) {
    if (loader_.settings().follows || !is_tidy_) {
      changed_.wait_for(lock, watch_.pause(), is_called);
    } else {
      changed_.wait(lock, is_called);
    }
    if (is_stopping_) break;
    const LoadCause cause = std::exchange(is_asked_, false) ? LoadCause::asked : LoadCause::found;
    lock.unlock();
    poll(awake_now(), cause);
    lock.lock();
  }
  is_running_ = false;
  changed_.notify_all();
}

void ModelUpdater::poll(Instant now, LoadCause cause) {
  const bool is_asked = cause == LoadCause::asked;
  if (is_asked) told_.clear();
  try {
    const bool is_pending = pending_ && now >= pending_->due;
    if (is_asked || (loader_.settings().follows &&
                     (watch_.may_have_changed(now) || is_pending || is_unreadable_))) {
      look(now, cause);
    }
    is_tidy_ = loader_.tidy();
    is_unreadable_ = false;
  } catch (const std::exception& error) {
    // The words for one outage vary from request to request.
    if (!std::exchange(is_unreadable_, true) || is_asked) warn_once(error.what());
  }
  const std::scoped_lock lock(mutex_);
  figures_.is_failing = is_unreadable_ || (pending_ && pending_->backoff > Duration());
  figures_.loader = loader_.figures();
}

void ModelUpdater::look(Instant now, LoadCause cause) {
  const LoaderSettings& settings = loader_.settings();
  for (int overtaken = 0;; ++overtaken) {
    const std::optional<Publication> newest = settings.follows
                                                  ? newest_publication(store_, settings.weights)
                                                  : named_publication(store_, settings.weights);
    if (!newest || (cause == LoadCause::found && newest == served_)) {
      if (!newest && served_ && cause == LoadCause::asked)
        warn_once(store_.locate("") + " has no model");
      pending_.reset();
      return;
    }
    if (cause == LoadCause::found && !is_due(*newest, now)) return;
    const Instant began = awake_now();
    try {
      take(*newest, cause);
      pending_.reset();
      told_.clear();
      return;
    } catch (const std::exception& error) {
      if (overtaken < kMostOvertaken && !is_still_published(store_, *newest)) continue;
      const bool may_pass = settings.follows && !is_users_mistake(std::current_exception());
      if (!served_ && cause == LoadCause::asked && !may_pass) throw;
      note_failure(*newest, error.what(), now + (awake_now() - began));
    }
    if (settings.follows && newest->is_checkpoint()) fall_back(*newest->step);
    return;
  }
}

bool ModelUpdater::is_due(const Publication& newest, Instant now) {
  if (pending_ && pending_->publication == newest) return now >= pending_->due;
  if (newest.is_checkpoint()) return true;
  pending_ = {.publication = newest, .due = now + kExportAtRest};
  // Tools copy model.json first, and its vocabularies do not fit the weights that are still there.
  if (served_ && !served_->is_checkpoint() && newest.stamp == served_->stamp) {
    pending_->due = Instant::max();
    if (newest.json_stamp != served_->json_stamp) {
      say_(store_.locate(export_file(newest.folder, kModelName)) +
           " has changed; waiting for its weights, or for SIGHUP");
    }
  }
  return false;
}

void ModelUpdater::take(const Publication& publication, LoadCause cause) {
  const Instant began = awake_now();
  const std::shared_ptr<const ServedModel> before = pool_.model();
  const std::shared_ptr<const ServedModel> model = loader_.load(publication, cause);
  const Duration took = awake_now() - began;
  const bool is_new = !before || before->version != model->version;
  {
    const std::scoped_lock lock(mutex_);
    if (is_new) {
      ++figures_.updates;
      figures_.took = took;
    }
    figures_.is_failing = false;
    figures_.loader = loader_.figures();
  }
  pool_.serve(model);
  served_ = publication;
  if (!before) {
    if (on_first_) on_first_();
  } else if (is_new) {
    say_(fmt::format("serving version {}, read from {} in {}", model->version, model->origin,
                     to_string(took)));
  } else if (cause == LoadCause::asked) {
    say_(
        fmt::format("still serving version {}: {} has not changed", model->version, model->origin));
  }
}

void ModelUpdater::fall_back(Step failed) {
  const std::set<Step> steps = list_checkpoints(store_);
  const Step served = served_ ? served_->step.value_or(failed) : 0;
  for (auto step = std::make_reverse_iterator(steps.lower_bound(failed));
       step != steps.rend() && *step > served; ++step) {
    const Publication earlier = checkpoint_at(store_, *step);
    try {
      take(earlier, LoadCause::found);
      return;
    } catch (const std::exception& error) {
      if (is_still_published(store_, earlier)) warn_once(error.what());
    }
  }
}

void ModelUpdater::note_failure(const Publication& publication, std::string_view cause,
                                Instant now) {
  const bool is_repeat =
      pending_ && pending_->publication == publication && pending_->backoff > Duration();
  const Duration backoff = is_repeat ? std::min(2 * pending_->backoff, kLongestRetry) : kFirstRetry;
  pending_ = {.publication = publication, .due = now + backoff, .backoff = backoff};
  {
    const std::scoped_lock lock(mutex_);
    if (!is_repeat) ++figures_.failures;
    figures_.is_failing = true;
  }
  if (!is_repeat || told_.empty()) warn_once(cause);
}

void ModelUpdater::warn_once(std::string_view cause) {
  if (std::ranges::find(told_, cause) != told_.end()) return;
  if (told_.size() == kMostTold) told_.pop_front();
  told_.emplace_back(cause);
  const std::shared_ptr<const ServedModel> model = pool_.model();
  loader_.settings().warn(model ? fmt::format("{}; still serving version {}", cause, model->version)
                                : std::string(cause));
}

}  // namespace holdfast
