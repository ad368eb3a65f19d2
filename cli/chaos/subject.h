#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/chaos/run.h"
#include "cli/commands.h"

namespace holdfast {

// The folders of the two runs, within --model-dir.
inline constexpr std::string_view kCalmRun = "calm";
inline constexpr std::string_view kDisturbedRun = "disturbed";

/// What chaos runs twice: a job file or a script. It changes no file that was there before it.
class ChaosSubject {
 public:
  ChaosSubject() = default;
  ChaosSubject(const ChaosSubject&) = delete;
  ChaosSubject& operator=(const ChaosSubject&) = delete;
  ChaosSubject(ChaosSubject&&) = delete;
  ChaosSubject& operator=(ChaosSubject&&) = delete;
  virtual ~ChaosSubject() = default;

  /// Makes `folder` for a run that starts next, with `overrides` after the user's. Throws
  /// InputError.
  virtual RunPlan prepare(const std::filesystem::path& folder,
                          std::vector<std::string> overrides) = 0;
  /// Once that run has finished, makes `folder` its model directory. Throws Error.
  virtual void collect(const std::filesystem::path& folder) = 0;
  /// Removes what a first run has left if it started no job, since that would only be in the way of
  /// a corrected command.
  virtual void discard_unless_started(const std::filesystem::path& folder) = 0;
};

/// `options` must outlive it. Throws InputError.
std::unique_ptr<ChaosSubject> make_subject(const ChaosOptions& options);

}  // namespace holdfast
