#include "cli/chaos/tasks.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/exit_status.h"

namespace holdfast {
namespace {

FileDescriptor open_file(const std::filesystem::path& path, int flags) {
  FileDescriptor file(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!file) throw Error(with_errno(path.string()));
  return file;
}

/// Each host has a loopback address of its own.
Command on_host(Command command, std::size_t host, std::size_t hosts) {
  command.arguments.front() = std::exchange(command.program, "env");
  command.arguments.insert(
      command.arguments.begin(),
      {"env", fmt::format("RANK={}", host), fmt::format("WORLD_SIZE={}", hosts),
       "MASTER_ADDR=127.0.0.1", fmt::format("HOLDFAST_HOST=127.0.0.{}", host + 1)});
  return command;
}

}  // namespace

ChaosTasks::ChaosTasks(Command command, std::uint32_t hosts, const std::filesystem::path& output)
    : command_(std::move(command)),
      input_(open_file("/dev/null", O_RDONLY)),
      output_(open_file(output, O_WRONLY | O_CREAT | O_EXCL | O_APPEND)),
      tasks_(hosts) {
  command_.descriptors = {input_.get(), output_.get(), output_.get()};
  for (std::size_t task = 0; task < size(); ++task) start(task);
}

void ChaosTasks::start(std::size_t task) {
  try {
    tasks_[task].process.emplace(size() == 1 ? command_ : on_host(command_, task, size()));
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  tasks_[task].restart_after.reset();
  tasks_[task].ended.reset();
}

std::optional<pid_t> ChaosTasks::pid_of(std::size_t task) {
  Subprocess& process = tasks_.at(task).process.value();
  return process.wait_for(Duration{}) ? std::nullopt : std::optional(process.pid());
}

bool ChaosTasks::expects_an_end() const {
  return std::ranges::any_of(tasks_,
                             [](const Task& task) { return task.restart_after.has_value(); });
}

std::optional<int> ChaosTasks::advance(bool is_over) {
  const Instant now = Instant::clock::now();
  bool goes_on = false;
  for (std::size_t index = 0; index < size(); ++index) {
    Task& task = tasks_[index];
    const std::optional<int> status = task.process.value().wait_for(Duration{});
    if (status && !task.restart_after && shell_status(*status) != kFinished)
      return shell_status(*status);
    goes_on |= !status;
    if (!status || !task.restart_after || is_over) continue;
    goes_on = true;
    if (!task.ended) task.ended = now;
    if (now - *task.ended >= *task.restart_after) start(index);
  }
  return goes_on ? std::nullopt : std::optional(kFinished);
}

}  // namespace holdfast
