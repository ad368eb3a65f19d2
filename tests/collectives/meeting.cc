#include "tests/collectives/meeting.h"

#include <fmt/core.h>

#include <filesystem>
#include <sstream>
#include <thread>

#include "tests/support/files.h"

namespace holdfast {

Instant far_ahead() { return Instant::clock::now() + std::chrono::seconds(90); }

void post(const std::string& name, const std::string& text) {
  write_file(name + ".part", text);
  std::filesystem::rename(name + ".part", name);
}

std::string await_post(const std::string& name) {
  for (const Instant deadline = far_ahead(); !std::filesystem::exists(name);) {
    if (Instant::clock::now() > deadline) throw Error("waited in vain for the file " + name);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return read_file(name);
}

std::unique_ptr<Communicator> meet(const Roster& roster, const Listener& listener,
                                   NetOptions::Encryption encryption) {
  const auto file_of = [&](std::size_t rank) {
    return fmt::format("address.{}.{}", static_cast<std::uint64_t>(roster.id), rank);
  };
  const Address& own = listener.address;
  post(file_of(index_of(roster.self)), fmt::format("{} {} {}", own.host, own.port, own.local));
  std::vector<Address> addresses(roster.size());
  for (std::size_t rank = 0; rank < roster.size(); ++rank) {
    Address& address = addresses[rank];
    std::istringstream(await_post(file_of(rank))) >> address.host >> address.port >> address.local;
  }
  return make_transport_group(roster, addresses, listener,
                              {.key = JobKey::derive(std::filesystem::current_path().string(), ""),
                               .encryption = encryption,
                               .max_payload_floats = std::size_t{1} << 22U});
}

}  // namespace holdfast
