#pragma once

#include <optional>
#include <string>

namespace holdfast {

struct ExportOptions {
  std::string model_dir;
  std::string format = "onnx";
  /// "final", "best" or "step-N".
  std::string weights = "final";
  std::optional<std::string> output;
};

/// Behaves as those of commands.h do.
int export_command(const ExportOptions& options);

}  // namespace holdfast
