#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <string>

#include "core/storage/file.h"

namespace holdfast {

/// A file being written beside its target under a hidden name, which goes with this object. It is
/// locked meanwhile: that is how a dead writer's draft is told from a slow one's.
class Draft {
 public:
  /// The target's folder must exist. Messages name the target.
  Draft(std::filesystem::path target, mode_t mode);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  Draft(Draft&&) = delete;
  Draft& operator=(Draft&&) = delete;
  ~Draft();

  const File& file() const { return file_; }

  void replace_target();
  /// Does nothing if the target exists.
  void create_target();

  static bool is_draft(const std::filesystem::path& path);
  static void remove_if_abandoned(const std::filesystem::path& path);

 private:
  File create(mode_t mode);

  std::filesystem::path target_;
  /// Empty once renamed.
  std::filesystem::path path_;
  File file_;
};

/// Two hexadecimal digits for each of `bytes` from the operating system's generator.
std::string random_hex(std::size_t bytes);

}  // namespace holdfast
