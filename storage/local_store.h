#pragma once

#include <filesystem>

#include "storage/store.h"

namespace holdfast {

/// A Store in a folder of a local or mounted file system. A file is written under a temporary name,
/// which `list` hides, and then renamed. Several processes may use one folder, and append to one
/// file.
class LocalStore final : public Store {
 public:
  /// Touches nothing: the first write makes `root`.
  explicit LocalStore(std::filesystem::path root);

  std::string locate(std::string_view name) const override;
  void write(std::string_view name, std::span<const Bytes> parts, Durability durability) override;
  void append(std::string_view name, std::string_view lines) override;
  std::optional<std::uint64_t> size(std::string_view name) const override;
  std::optional<std::string> read_text(std::string_view name) const override;
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const override;
  std::vector<std::string> list(std::string_view folder) const override;
  void remove(std::string_view name) override;

  /// Removes what it can of the temporary files whose writers have died. Writes under way are safe.
  void remove_leftovers();

 private:
  std::filesystem::path path_of(std::string_view name) const;

  std::filesystem::path root_;
};

}  // namespace holdfast
