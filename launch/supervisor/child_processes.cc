#include "launch/supervisor/child_processes.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include "core/base/text.h"

namespace holdfast {
namespace {

Subprocess start_process(const ReplicaStart& how, ReplicaName name, ReplicaFiles files,
                         const MemoryFile& exit_message) {
  files.exit_message = exit_message.descriptor();
  const bool has_provider = name.role == Role::worker || name.role == Role::evaluator;
  if (has_provider && how.fork_worker) return Subprocess(how.fork_worker(files));

  Command command = how.command;
  // The role and the index are only for `ps` to show.
  command.arguments.emplace_back(to_string(name.role));
  command.arguments.push_back(std::to_string(name.index));
  command.descriptors.insert(command.descriptors.end(), {files.assignment, files.exit_message,
                                                         files.tcp_listener, files.local_listener});
  return Subprocess(command);
}

}  // namespace

ChildProcesses::Child::Child(const ReplicaStart& how, ReplicaName name, ReplicaFiles files)
    : process(start_process(how, name, files, exit_message)) {}

void ChildProcesses::assign_page(Assignment& assignment) {
  bool is_new = false;
  try {
    is_new = ports_.open_page();
  } catch (const Error& error) {
    console_.complain(fmt::format("warning: {}; report.html is still written", error.what()));
  }
  if (!ports_.page()) return;
  assignment.page = ports_.page()->address;
  assignment.page_url = ports_.page()->url(own_.identity.host);
  if (is_new) console_.say("watch it at " + assignment.page_url);
}

Incarnation ChildProcesses::start(ReplicaName name, const Address& master, Term term) {
  Assignment assignment = own_;
  assignment.master = master;
  assignment.term = term;
  if (name.role == Role::master) assign_page(assignment);
  assignment.identity = {.name = name,
                         .incarnation = static_cast<Incarnation>(random_token()),
                         .supervisor = own_.identity.incarnation,
                         .host = own_.identity.host};
  ReplicaFiles files{.tcp_listener = -1, .local_listener = -1};
  if (const Listener* listener = ports_.find(name)) {
    assignment.identity.address = listener->address;
    files.tcp_listener = listener->tcp.get();
    files.local_listener = listener->local.get();
  }
  const MemoryFile text(to_json(assignment));
  files.assignment = text.descriptor();
  children_.try_emplace(assignment.identity.incarnation, how_, name, files);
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

std::optional<std::string> ChildProcesses::cause_of(const Child& child, int status) {
  if (shell_status(status) == kFinished) return std::nullopt;
  if (shell_status(status) == kStopped) return std::string(kCancelled);
  if (WIFSIGNALED(status)) {
    std::string cause = fmt::format("was killed by signal {}", WTERMSIG(status));
    if (WTERMSIG(status) == SIGXCPU) cause += " (ulimit -t)";
    if (WTERMSIG(status) == SIGKILL && oom_kills_here() > known_oom_kills_) {
      ++known_oom_kills_;
      cause += fmt::format(" (probably out of memory: the limit is {})", in_bytes(memory_here()));
    }
    return cause;
  }
  const std::string message = read_from_start(child.exit_message.descriptor());
  if (message.empty()) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("failed ({})", message);
}

std::vector<Exit> ChildProcesses::reap() {
  std::vector<Exit> exits;
  for (auto& [incarnation, child] : children_) {
    if (const std::optional<int> status = child.process.wait_for(Duration{})) {
      exits.push_back({.incarnation = incarnation, .cause = cause_of(child, *status)});
    }
  }
  for (const Exit& exit : exits) children_.erase(exit.incarnation);
  return exits;
}

}  // namespace holdfast
