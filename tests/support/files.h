#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace holdfast {

/// A new empty folder, removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ScratchFolder(ScratchFolder&&) = delete;
  ScratchFolder& operator=(ScratchFolder&&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// The folder that HOLDFAST_SHARED names, with other people's `data/` and the `jobs/` for it. Empty
/// if there is none: a test that needs it then skips.
std::filesystem::path shared_folder();

}  // namespace holdfast
