#include "launch/supervisor/failure_file.h"

#include <fstream>

#include "core/base/text.h"
#include "launch/supervisor/host.h"

namespace holdfast {

std::optional<std::filesystem::path> sagemaker_root() {
  const std::filesystem::path root = environment(kRootVariable).value_or("/opt/ml");
  std::error_code absent;
  if (!is_directory(root / "input/config", absent)) return std::nullopt;
  const std::filesystem::path absolute = canonical(root, absent);
  return absent ? std::nullopt : std::optional(absolute);
}

void note_failure(std::string_view cause) {
  const std::optional<std::filesystem::path> root = sagemaker_root();
  if (!root) return;
  const std::filesystem::path file = *root / kFailureFile;
  std::error_code ignored;  // The cause is printed too.
  create_directories(file.parent_path(), ignored);
  std::ofstream(file) << printable(cause) << '\n';
}

}  // namespace holdfast
