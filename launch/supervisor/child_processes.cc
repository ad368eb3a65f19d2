#include "launch/supervisor/child_processes.h"

#include <fmt/core.h>
#include <sys/wait.h>

namespace holdfast {
namespace {

Command with_exit_message(Command command, const MemoryFile& exit_message) {
  command.descriptors[kExitMessageDescriptor] = exit_message.descriptor();
  return command;
}

std::optional<std::string> cause_of(int status, const std::string& exit_message) {
  if (shell_status(status) == kFinished) return std::nullopt;
  if (shell_status(status) == kStopped) return std::string(kCancelled);
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  if (exit_message.empty()) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("failed ({})", exit_message);
}

}  // namespace

ChildProcesses::Child::Child(Command command)
    : process(with_exit_message(std::move(command), exit_message)) {}

Incarnation ChildProcesses::start(ReplicaName name, const Address& master) {
  Assignment assignment = own_;
  assignment.master = master;
  assignment.identity = {.name = name,
                         .incarnation = static_cast<Incarnation>(random_token()),
                         .supervisor = own_.identity.incarnation,
                         .host = own_.identity.host};
  Command command = command_;
  // The role and the index are only for `ps` to show.
  command.arguments.emplace_back(to_string(name.role));
  command.arguments.push_back(std::to_string(name.index));
  command.descriptors.resize(kLocalListenerDescriptor + 1, -1);
  if (const auto listener = listeners_.find(name); listener != listeners_.end()) {
    assignment.identity.address = listener->second.address;
    command.descriptors[kTcpListenerDescriptor] = listener->second.tcp.get();
    command.descriptors[kLocalListenerDescriptor] = listener->second.local.get();
  }
  const MemoryFile text(to_json(assignment));
  command.descriptors[kAssignmentDescriptor] = text.descriptor();
  children_.try_emplace(assignment.identity.incarnation, std::move(command));
  return assignment.identity.incarnation;
}

void ChildProcesses::kill(Incarnation child) {
  const auto found = children_.find(child);
  if (found != children_.end()) found->second.process.signal(SIGKILL);
}

void ChildProcesses::suspend() {
  for (const auto& [incarnation, child] : children_) child.process.signal(SIGSTOP);
  static_cast<void>(std::raise(SIGSTOP));
  for (const auto& [incarnation, child] : children_) child.process.signal(SIGCONT);
}

std::vector<Exit> ChildProcesses::reap() {
  std::vector<Exit> exits;
  for (auto& [incarnation, child] : children_) {
    if (const std::optional<int> status = child.process.wait_for(Duration{})) {
      exits.push_back(
          {.incarnation = incarnation,
           .cause = cause_of(*status, read_from_start(child.exit_message.descriptor()))});
    }
  }
  for (const Exit& exit : exits) children_.erase(exit.incarnation);
  return exits;
}

}  // namespace holdfast
