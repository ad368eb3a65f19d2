#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/base/log.h"
#include "report/history.h"
#include "report/tensorboard.h"

namespace holdfast {

/// Keeps a job's history, and saves it as report.html and for TensorBoard on a thread of its own.
/// A write that fails is logged and tried again, and one that hangs holds nothing else up. Any
/// thread may call it.
class Dashboard final : public JobObserver {
 public:
  /// Goes on from the history in `store`, which must outlive it. Nothing is saved before the first
  /// status.
  Dashboard(Store& store, std::string title, Log log);
  Dashboard(const Dashboard&) = delete;
  Dashboard& operator=(const Dashboard&) = delete;
  Dashboard(Dashboard&&) = delete;
  Dashboard& operator=(Dashboard&&) = delete;
  /// Waits for the write under way.
  ~Dashboard() override;

  /// Drops the pictures of earlier runs.
  void forget_images();

  void on_run(double started) override;
  void on_timeline(std::uint64_t timeline, Step origin) override;
  void on_status(const Status& status) override;
  void on_point(const CurvePoint& point) override;
  void on_evaluation(const Evaluated& evaluation, std::span<const EvalImage> images) override;
  void on_checkpoint(Step step) override;
  void on_incident(const Incident& incident) override;
  void on_end(const Status& status) override;

  History history() const;
  /// The time since the master last gave its status; zero once the job has ended.
  Duration silent_for() const;

 private:
  /// One of TensorBoard's runs.
  struct Series {
    explicit Series(std::string folder) : writer(std::move(folder)) {}

    /// Puts a restart before the record if readers may have that step already.
    void add(Step step, double time, const std::string& record);

    /// Used only on the saving thread.
    EventWriter writer;
    std::string unsaved;
    std::optional<Step> last_step;
  };

  void observe(Status status);
  void keep_saving();
  /// The `save_` functions are called with the lock held, and release it while they write.
  void save_series(Series& series, std::unique_lock<std::mutex>& lock);
  void save_history(std::unique_lock<std::mutex>& lock);
  template <class Write>
  bool attempt(std::unique_lock<std::mutex>& lock, const Write& write);

  Store& store_;
  Log log_;
  /// Used only on the saving thread.
  std::string last_error_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  History history_;
  Series training_;
  Series evaluation_;
  Instant began_;
  std::optional<Instant> heard_;
  /// Something is unsaved that should not be lost if the master is killed.
  bool has_news_ = false;
  bool has_ended_ = false;
  bool is_all_saved_ = false;
  bool is_closing_ = false;
  std::jthread thread_;
};

/// Brings report.html up to date with result.json, if the master did not live to. Throws Error.
void close_report(Store& store);

}  // namespace holdfast
