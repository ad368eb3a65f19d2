#pragma once

#include <filesystem>

#include "core/storage/model_directory.h"

namespace holdfast {

/// A Store in a folder of a local or mounted file system. A file is written under a temporary name,
/// which `list` hides, and then renamed. Several processes may use one folder, and append to one
/// file.
class LocalStore final : public ModelDirectory {
 public:
  /// Touches nothing: the first write makes `root`.
  explicit LocalStore(std::filesystem::path root);

  std::string locate(std::string_view name) const override;
  void write(std::string_view name, std::span<const Bytes> parts, Durability durability) override;
  std::unique_ptr<Upload> begin_write(std::string_view name) override;
  void append(std::string_view name, std::string_view lines) override;
  std::optional<std::uint64_t> size(std::string_view name) const override;
  std::optional<std::string> read_text(std::string_view name) const override;
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const override;
  std::unique_ptr<ReadableFile> open(std::string_view name) const override;
  std::size_t seek_bytes() const override { return std::size_t{16} << 10U; }
  std::vector<std::string> list(std::string_view folder) const override;
  void remove(std::string_view name) override;

  void check_usable() const override;
  void check_present() const override;
  bool create(std::string_view name, std::string_view text) override;
  void rewrite(std::string_view name, std::string_view text) override;
  Duration lease_length() const override;
  /// Only its owner can read a secret that is made here.
  std::string secret(std::string_view name) override;
  Log appender(std::string_view name) override;
  void remove_leftovers() override;

 private:
  std::filesystem::path path_of(std::string_view name) const;

  std::filesystem::path root_;
};

}  // namespace holdfast
