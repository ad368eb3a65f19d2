#include "core/storage/cloud/environment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <strings.h>

#include <charconv>
#include <cstdlib>
#include <fstream>

#include "core/base/error.h"
#include "core/storage/file.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

constexpr double kMostSeconds = 3600;

std::string first_line(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return std::string(trim_blanks(line));
}

bool is_true(const std::optional<std::string>& value) {
  return value && ::strcasecmp(value->c_str(), "true") == 0;
}

}  // namespace

CloudEnvironment CloudEnvironment::of_this_process() {
  const auto variable = [](const char* name) -> std::optional<std::string> {
    const char* value = ::secure_getenv(name);
    if (value == nullptr || std::string_view(value).empty()) return std::nullopt;
    return value;
  };
  return {.variable = variable, .sysfs = "/sys"};
}

std::optional<std::string> CloudEnvironment::first_of(
    std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (std::optional<std::string> value = variable(name)) return value;
  }
  return std::nullopt;
}

Duration CloudEnvironment::seconds(const char* name, double least, double usual) const {
  const std::optional<std::string> text = variable(name);
  if (!text) return from_seconds(usual);
  double value = 0;
  const char* const end = text->data() + text->size();
  if (std::from_chars(text->data(), end, value).ptr != end ||
      !(value >= least && value <= kMostSeconds)) {
    throw InputError(fmt::format("{} is \"{}\", not a number of seconds from {} to {}", name, *text,
                                 least, kMostSeconds));
  }
  return from_seconds(value);
}

std::optional<std::string> aws_metadata_server(const CloudEnvironment& environment) {
  if (is_true(environment.variable("AWS_EC2_METADATA_DISABLED"))) return std::nullopt;
  if (const auto named = environment.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")) {
    return std::string(without_final_slashes(*named));
  }
  const std::filesystem::path& sysfs = environment.sysfs;
  // One Xen guest in 4,096 anywhere has such a UUID, so its firmware must agree.
  const bool is_older_instance =
      first_line(sysfs / "hypervisor/uuid").starts_with("ec2") &&
      first_line(sysfs / "class/dmi/id/bios_version").ends_with("amazon");
  if (!is_older_instance && first_line(sysfs / "class/dmi/id/sys_vendor") != "Amazon EC2") {
    return std::nullopt;
  }
  return "http://169.254.169.254";
}

std::optional<std::string> google_metadata_server(const CloudEnvironment& environment) {
  if (is_true(environment.variable("NO_GCE_CHECK"))) return std::nullopt;
  if (const auto host = environment.first_of({"GCE_METADATA_HOST", "GCE_METADATA_ROOT"})) {
    return "http://" + *host;
  }
  const std::string product = first_line(environment.sysfs / "class/dmi/id/product_name");
  // Sandboxes hide the firmware. "Google" alone is also a laptop's vendor, but not its product.
  if (product != "Google Compute Engine" && product != "Google" &&
      !environment.first_of({"CLOUD_RUN_JOB", "CLOUD_ML_JOB_ID"})) {
    return std::nullopt;
  }
  return "http://metadata.google.internal";
}

std::optional<std::string> read_settings_file(const std::filesystem::path& file) {
  try {
    const std::optional<File> opened = File::open_if_present(file, O_RDONLY | O_NONBLOCK);
    if (!opened) return std::nullopt;
    return opened->read_text();
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

}  // namespace holdfast
