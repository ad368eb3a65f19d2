#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "report/console.h"

namespace holdfast {

/// The folders, or URLs, in which a platform looks for what a job leaves.
struct Destinations {
  /// For the export's files, and nothing else.
  std::optional<std::string> model;
  std::optional<std::string> tensorboard;
  /// For result.json and the job's page.
  std::optional<std::string> reports;
};

/// Takes what a job leaves in its model directory to where its platform looks. TensorBoard's files
/// go now and then while it lives, on a thread of its own. For one thread.
class ArtifactUploader {
 public:
  /// `console` must outlive the uploader. Throws InputError if the model's destination cannot be
  /// written.
  ArtifactUploader(const std::string& model_dir, Destinations destinations, Console& console);
  ArtifactUploader(const ArtifactUploader&) = delete;
  ArtifactUploader& operator=(const ArtifactUploader&) = delete;
  ArtifactUploader(ArtifactUploader&&) = delete;
  ArtifactUploader& operator=(ArtifactUploader&&) = delete;
  ~ArtifactUploader() { stop_copying(); }

  /// Call once the job is over. Throws Error if a finished job's model or metrics cannot be
  /// uploaded; the rest is worth only a warning.
  void finish(int exit_status);

 private:
  void copy_now_and_then(const std::future<void>& stop);
  void stop_copying();
  void copy_curves(const std::string& folder);
  void copy_reports() const;

  std::string model_dir_;
  Destinations destinations_;
  Console& console_;
  /// The size at which each of TensorBoard's files was last copied.
  std::map<std::string, std::uint64_t> copied_;
  std::promise<void> stop_;
  std::jthread copier_;
};

}  // namespace holdfast
