#include "launch/launchers/remote_shell.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "core/base/error.h"
#include "core/base/memory_file.h"
#include "launch/launchers/passed_variables.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

/// Those of Open MPI 4 and 5.
constexpr std::array kAgentVariables{"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"};
/// What the user had in them.
constexpr const char* kUsersAgentVariable = "HOLDFAST_REMOTE_SHELL";
constexpr std::string_view kSshOptionsWithValues = "BbcDEeFIiJLlmOoPpQRSWw";

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

}  // namespace

void interpose_remote_shell() {
  const std::string program = std::filesystem::read_symlink(kThisProgram);
  if (program.find_first_of(" :") != std::string::npos) {
    throw InputError(
        fmt::format("--hostfile cannot pass secrets on, since mpirun would split the path {}; "
                    "install Holdfast where there is no space or colon",
                    program));
  }
  const std::string own = fmt::format("{} {}", program, kRemoteShellCommand);
  // NOLINTBEGIN(concurrency-mt-unsafe)
  for (const char* variable : kAgentVariables) {
    const std::optional<std::string> users = environment(variable);
    if (users && users != own) ::setenv(kUsersAgentVariable, users->c_str(), 0);
    ::setenv(variable, own.c_str(), 1);
  }
  // NOLINTEND(concurrency-mt-unsafe)
}

RemoteCall remote_call(std::span<const std::string> words) {
  RemoteCall call;
  // Open MPI takes a list of programs, each with its options.
  const std::string agents = environment(kUsersAgentVariable).value_or("ssh -x");
  std::istringstream agent(agents.substr(0, agents.find(':')));
  for (std::string word; agent >> word;) call.arguments.push_back(word);

  std::size_t host = 0;
  while (host < words.size() && words[host].starts_with('-')) {
    const std::string& option = words[host];
    host += option.find_first_of(kSshOptionsWithValues) == option.size() - 1 ? 2 : 1;
  }
  if (host + 1 >= words.size() || call.arguments.empty())
    throw InputError("this command is for mpirun to run");
  call.arguments.insert(call.arguments.end(), words.begin(),
                        words.begin() + static_cast<std::ptrdiff_t>(host) + 1);
  call.arguments.emplace_back("sh");

  for (const std::string& name : variables_to_pass(::environ)) {
    // A daemon may start others, and so needs to know how.
    if (!is_secret_variable(name) && name != kUsersAgentVariable) continue;
    call.script +=
        fmt::format("export {}\n", shell_word(name + "=" + environment(name.c_str()).value_or("")));
  }
  call.script +=
      fmt::format("exec \"${{SHELL:-sh}}\" -c {} </dev/null\n",
                  shell_word(fmt::format("{}", fmt::join(words.subspan(host + 1), " "))));
  return call;
}

void run_remote_shell(std::span<const std::string> words) {
  RemoteCall call = remote_call(words);
  const MemoryFile script(call.script);
  std::vector<char*> arguments;
  arguments.reserve(call.arguments.size() + 1);
  for (std::string& argument : call.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  if (::lseek(script.descriptor(), 0, SEEK_SET) == 0 &&
      ::dup2(script.descriptor(), STDIN_FILENO) >= 0)
    ::execvp(arguments[0], arguments.data());
  throw Error(with_errno("cannot run " + call.arguments[0]));
}

}  // namespace holdfast
