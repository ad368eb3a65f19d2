#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// mpirun sends the variables that it is told to pass in the clear. Secrets therefore go through
// ssh, to the daemon that mpirun starts on each host, whose ranks inherit them.

namespace holdfast {

/// `holdfast remote-shell [SSH_OPTION]... HOST COMMAND...` stands in for ssh.
inline constexpr std::string_view kRemoteShellCommand = "remote-shell";

/// Makes any mpirun that this process starts call that. No other thread may read the environment.
/// Throws InputError.
void interpose_remote_shell();

struct RemoteCall {
  /// For ssh, with nothing of the environment in them.
  std::vector<std::string> arguments;
  /// Its standard input: a script that sets the variables and runs the command.
  std::string script;
};

/// `words` are those after kRemoteShellCommand. Throws InputError.
RemoteCall remote_call(std::span<const std::string> words);

/// Replaces this process with ssh. Throws Error.
[[noreturn]] void run_remote_shell(std::span<const std::string> words);

}  // namespace holdfast
