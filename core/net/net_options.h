#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/net/job_key.h"

namespace holdfast {

struct NetOptions {
  /// When this end asks for TLS on a TCP link. The link has it if either end asks.
  enum class Encryption : std::uint8_t { never, between_hosts, always };

  JobKey key;
  Encryption encryption = Encryption::between_hosts;
  /// The limit for a dial, for a handshake, and for a peer's host to acknowledge anything.
  Duration timeout = std::chrono::seconds(10);
  /// A peer that sends a larger payload is dropped.
  std::size_t max_payload_floats = 0;
  /// How many threads may move the large payloads of several links at once.
  std::size_t threads = 1;
  /// Told of dropped connections, at a bounded rate. May be empty.
  Log log;
  /// Names this build in at most 32 bytes. A peer with another name is refused.
  std::string build;
};

}  // namespace holdfast
