#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "serve/model_loader.h"
#include "serve/responder_pool.h"

namespace holdfast {

struct UpdateFigures {
  /// Models that have been taken up, with the first.
  std::uint64_t updates = 0;
  /// Publications that could not be.
  std::uint64_t failures = 0;
  /// The newest is among those, or the directory cannot be read.
  bool is_failing = false;
  /// How long the last update took.
  Duration took{};
  LoaderFigures loader;
};

/// Decides when a pool gets which model: at the start, when it is asked to, and if it follows the
/// directory, whenever there is a newer one. A model that cannot be loaded leaves the last in
/// place.
class ModelUpdater {
 public:
  /// `store` and `pool` must outlive it. `say` gets a line for each later model.
  ModelUpdater(const ModelDirectory& store, LoaderSettings settings, ResponderPool& pool, Log say);
  ModelUpdater(const ModelUpdater&) = delete;
  ModelUpdater& operator=(const ModelUpdater&) = delete;
  /// Waits for a load that is under way.
  ~ModelUpdater();

  /// Blocks, and throws Error. If it follows, a model that is missing or damaged is no error, and
  /// the pool is left without one.
  void load_first();
  /// Does what is due at `now`, and throws nothing. Only for a caller that never calls `start`.
  void poll(Instant now, LoadCause cause = LoadCause::found);
  /// Polls on a thread of its own, which calls `on_first` if it gives the pool its first model.
  void start(std::function<void()> on_first);

  // These are for any thread.
  /// Has the thread load the model again, soon.
  void reload();
  /// False if the thread is still in a load after `timeout`.
  bool stop(Duration timeout);
  UpdateFigures figures() const;

 private:
  /// A publication that has been seen, and is not served.
  struct Pending {
    Publication publication;
    Instant due;
    /// The time until the next try; 0 unless it has failed.
    Duration backoff{};
  };

  void run();
  /// Throws if the directory cannot be read, and for a first model that must not fail.
  void look(Instant now, LoadCause cause);
  bool is_due(const Publication& newest, Instant now);
  void take(const Publication& publication, LoadCause cause);
  /// Takes the newest good checkpoint between the one that is served and one that has failed.
  void fall_back(Step failed);
  void note_failure(const Publication& publication, std::string_view cause, Instant now);
  void warn_once(std::string_view cause);

  const ModelDirectory& store_;
  ModelLoader loader_;
  ResponderPool& pool_;
  Log say_;
  std::function<void()> on_first_;

  // For the thread that polls.
  PublicationWatch watch_;
  std::optional<Publication> served_;
  std::optional<Pending> pending_;
  /// The last few causes that have been told since the newest model was served.
  std::deque<std::string> told_;
  bool is_unreadable_ = false;
  bool is_tidy_ = true;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  // Guarded by the mutex.
  UpdateFigures figures_;
  bool is_asked_ = false;
  bool is_stopping_ = false;
  bool is_running_ = false;

  std::jthread thread_;
};

}  // namespace holdfast
