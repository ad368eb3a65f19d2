#include "tests/collectives/notes.h"

#include <fmt/core.h>

#include <filesystem>
#include <sstream>
#include <thread>

#include "core/base/error.h"
#include "tests/support/files.h"

namespace holdfast {

void post(const std::string& name, const std::string& text) {
  write_file(name + ".part", text);
  std::filesystem::rename(name + ".part", name);
}

bool is_posted(const std::string& name) { return std::filesystem::exists(name); }

std::string await_post(const std::string& name) {
  for (const Instant deadline = Instant::clock::now() + kFarAhead; !is_posted(name);) {
    if (Instant::clock::now() > deadline) throw Error("waited in vain for the file " + name);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return read_file(name);
}

std::string to_note(const Address& address) {
  return fmt::format("{} {} {}", address.host, address.port, address.local);
}

Address address_in(const std::string& note) {
  Address address;
  std::istringstream(note) >> address.host >> address.port >> address.local;
  return address;
}

}  // namespace holdfast
