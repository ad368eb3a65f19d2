#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/base/error.h"

namespace holdfast {

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "holdfast-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw Error(with_errno(pattern));
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(with_errno(path.string()));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) throw Error(with_errno(path.string()));
}

std::filesystem::path shared_folder() {
  const char* folder = ::secure_getenv("HOLDFAST_SHARED");
  return folder != nullptr && std::filesystem::is_directory(folder) ? folder : "";
}

}  // namespace holdfast
