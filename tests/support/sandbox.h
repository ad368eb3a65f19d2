#pragma once

#include <filesystem>
#include <string>

#include "tests/support/process.h"

namespace holdfast {

/// Namespaces in which the test is root, so that it can mount and make networks. Nothing outside
/// changes, and all is gone with the last process in them.
class Sandbox {
 public:
  /// Why this user cannot make one here; empty if it can.
  static std::string obstacle();

  /// `kinds` are options of unshare(1), such as "--mount --net". One that is made inside `outer`
  /// has the same root user, who can then join their networks.
  explicit Sandbox(std::string kinds, const Sandbox* outer = nullptr);

  pid_t pid() const { return keeper_.pid(); }
  /// The command line that runs `command` inside.
  std::string enter(const std::string& command) const;
  /// Runs shell commands inside. Throws Error if one fails.
  void run(const std::string& script) const;
  /// Makes `file` the only source of host names inside. It needs "--mount".
  void resolve_names_from(const std::filesystem::path& file) const;
  /// How an absolute path inside is reached from outside.
  std::filesystem::path from_outside(const std::filesystem::path& path) const;

 private:
  std::string kinds_;
  Process keeper_;
};

}  // namespace holdfast

#define SKIP_WITHOUT_SANDBOX()                                             \
  if (const std::string why = holdfast::Sandbox::obstacle(); !why.empty()) \
  GTEST_SKIP() << "namespaces cannot be made here: " << why
