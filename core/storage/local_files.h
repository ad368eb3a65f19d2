#pragma once

#include "core/storage/files.h"

namespace holdfast {

/// The files of this host and its mounts.
class LocalFiles final : public Files {
 public:
  std::optional<FileEntry> stat(std::string_view path) const override;
  std::vector<FileEntry> list(std::string_view folder) const override;
  std::unique_ptr<ReadableFile> open(std::string_view path) const override;
};

}  // namespace holdfast
