#include "tests/support/sandbox.h"

#include <fmt/core.h>

#include "core/base/error.h"
#include "tests/support/files.h"

namespace holdfast {
namespace {

std::string keeper_command(const std::string& kinds, const Sandbox* outer) {
  const std::string rest = kinds + " sh -c 'echo ready; exec sleep 600'";
  return outer != nullptr ? outer->enter("unshare " + rest) : "unshare --map-root-user " + rest;
}

}  // namespace

std::string Sandbox::obstacle() {
  Process attempt(
      "unshare --map-root-user --mount --net sh -ec 'mount -t tmpfs none /mnt; "
      "ip link add name switch type bridge; ip link add name one type veth peer name other'",
      "/");
  return attempt.exit_status() == 0 ? "" : "unshare: " + attempt.errors();
}

Sandbox::Sandbox(std::string kinds, const Sandbox* outer)
    : kinds_(std::move(kinds)), keeper_(keeper_command(kinds_, outer), "/") {
  keeper_.await_text("ready");
}

std::string Sandbox::enter(const std::string& command) const {
  return fmt::format(R"(nsenter --target {} --user --preserve-credentials {} env -C "$PWD" {})",
                     pid(), kinds_, command);
}

void Sandbox::run(const std::string& script) const {
  Process shell(enter(fmt::format("sh -ec '{}'", script)), "/");
  if (shell.exit_status() != 0) throw Error(fmt::format("`{}`: {}", script, shell.errors()));
}

void Sandbox::resolve_names_from(const std::filesystem::path& file) const {
  const std::string sources = file.string() + ".sources";
  write_file(sources, "passwd: files\ngroup: files\nhosts: files\n");
  run(fmt::format("mount --bind {} /etc/hosts; mount --bind {} /etc/nsswitch.conf", file.string(),
                  sources));
}

std::filesystem::path Sandbox::from_outside(const std::filesystem::path& path) const {
  return fmt::format("/proc/{}/root{}", pid(), path.string());
}

}  // namespace holdfast
