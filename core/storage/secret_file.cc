#include "core/storage/secret_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <optional>
#include <span>

#include "core/base/error.h"
#include "core/storage/draft.h"
#include "core/storage/file.h"

namespace holdfast {
namespace {

/// Opens the secret of whichever process was first.
File create_secret(const std::filesystem::path& file) {
  make_folders_for(file);
  const std::string line = random_hex(32) + "\n";
  Draft draft(file, 0600);
  draft.file().write(std::as_bytes(std::span(line)));
  draft.file().sync();
  draft.create_target();
  return File::open(file, O_RDONLY);
}

}  // namespace

std::string read_or_create_secret(const std::filesystem::path& file) {
  const std::optional<File> present = File::open_if_present(file, O_RDONLY);
  std::string secret = present ? present->read_text() : create_secret(file).read_text();
  secret.erase(secret.find_last_not_of(" \t\r\n") + 1);
  if (secret.empty()) {
    throw Error(fmt::format("{} is empty: remove it, and a new secret is made", file.string()));
  }
  return secret;
}

}  // namespace holdfast
