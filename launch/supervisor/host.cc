#include "launch/supervisor/host.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <thread>

#include "launch/supervisor/cgroup.h"

namespace holdfast {

std::optional<std::string> environment(const char* name) {
  const char* value = ::secure_getenv(name);
  if (value == nullptr || std::string_view(value).empty()) return std::nullopt;
  return value;
}

std::string own_host() {
  utsname system{};
  ::uname(&system);
  return environment("HOLDFAST_HOST").value_or(std::data(system.nodename));
}

std::uint32_t usable_cores() {
  cpu_set_t cores{};
  const std::uint32_t allowed = ::sched_getaffinity(0, sizeof cores, &cores) == 0
                                    ? CPU_COUNT(&cores)
                                    : std::max(std::thread::hardware_concurrency(), 1U);
  return std::min(allowed, cpu_quota().value_or(allowed));
}

}  // namespace holdfast
