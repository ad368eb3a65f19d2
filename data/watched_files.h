#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/storage/files.h"

namespace holdfast {

/// The usual Files, which can also say what they are waiting for.
class WatchedFiles final : public Files {
 public:
  std::optional<FileEntry> stat(std::string_view path) const override;
  std::vector<FileEntry> list(std::string_view folder) const override;
  std::unique_ptr<ReadableFile> open(std::string_view path) const override;

  /// The path of the oldest call that has not returned; empty if there is none.
  std::string oldest() const;

 private:
  class Wait;
  class File;

  std::unique_ptr<Files> files_ = make_files();
  mutable std::mutex mutex_;
  mutable std::vector<const Wait*> waits_;
};

}  // namespace holdfast
