#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace holdfast {

struct ServeOptions {
  /// Nothing under SageMaker.
  std::optional<std::string> model_dir;
  /// "final", "best" or "step-N".
  std::string weights = "final";
  std::optional<std::string> host;
  std::optional<std::uint16_t> port;
  std::optional<std::string> name;
  std::optional<std::uint32_t> threads;
  std::uint32_t max_connections = 256;
  std::uint32_t max_request_mb = 16;
};

/// Behaves as those of commands.h do.
int serve_command(const ServeOptions& options);

}  // namespace holdfast
