#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/storage/files.h"

namespace holdfast {

/// An open data file, whose errors name it and its key. Any thread may read it.
class DataFile {
 public:
  /// `key` is the job key or flag that names it, or empty. Throws InputError if `path` is not a
  /// regular file that can be read. `files` must outlive this.
  DataFile(const Files& files, std::string key, std::string path);
  /// For bytes that lie elsewhere, such as in memory.
  DataFile(std::unique_ptr<ReadableFile> file, std::string key, std::string path);

  /// "data.train.image: /data/images.gz".
  std::string label() const;
  /// It begins with "data.train" exactly if the file is read for training: a .npz file that holds
  /// x_train and x_test chooses by that.
  const std::string& key() const { return key_; }
  const std::string& path() const { return path_; }
  /// The size that the file had when it was opened.
  std::uint64_t size() const { return file_->size(); }
  /// Changes when the file is written to or replaced, as ReadableFile::version does.
  std::uint64_t version() const { return file_->version(); }

  /// Fills all of `bytes` or throws Error.
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;

  /// Throws InputError: "KEY: PATH complaint".
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  std::string key_;
  std::string path_;
  std::unique_ptr<ReadableFile> file_;
};

/// Follows `missing` as far as it exists, and then takes the entry that is spelt most like it.
std::string nearest_existing(const Files& files, std::string_view missing);

}  // namespace holdfast
