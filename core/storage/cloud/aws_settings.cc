#include "core/storage/cloud/aws_settings.h"

#include <fmt/core.h>

#include <sstream>

#include "core/base/error.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

using Values = std::map<std::string, std::string>;

bool is_plain_label(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

/// Adds the keys of a section to `values`, and returns whether there is one.
bool read_section(const std::string& text, std::string_view section, Values& values) {
  bool is_found = false;
  bool is_inside = false;
  std::string outer;
  std::istringstream lines(text);
  for (std::string raw; std::getline(lines, raw);) {
    const std::string_view line = trim_blanks(raw);
    if (line.empty() || line.front() == '#' || line.front() == ';') continue;
    if (line.front() == '[') {
      is_inside = trim_blanks(line.substr(1, line.find(']') - 1)) == section;
      is_found |= is_inside;
      outer.clear();
      continue;
    }
    const std::size_t equals = line.find('=');
    if (!is_inside || equals == std::string_view::npos) continue;
    const std::string key(trim_blanks(line.substr(0, equals)));
    const std::string_view value = trim_blanks(line.substr(equals + 1));
    if (raw.front() != ' ' && raw.front() != '\t') outer = value.empty() ? key + "." : "";
    if (!value.empty()) values[outer + key] = value;
  }
  return is_found;
}

std::string shared_file(const CloudEnvironment& environment, const char* variable,
                        const char* name) {
  if (const auto file = environment.variable(variable)) {
    return read_settings_file(*file).value_or("");
  }
  const std::optional<std::string> home = environment.variable("HOME");
  return home ? read_settings_file(*home + "/.aws/" + name).value_or("") : "";
}

std::optional<std::string> endpoint_for(const CloudEnvironment& environment, const char* variable,
                                        const AwsProfile& profile, const std::string& service) {
  std::optional<std::string> url = environment.first_of({variable, "AWS_ENDPOINT_URL"});
  if (!url) url = profile[service + ".endpoint_url"];
  if (!url) url = profile["endpoint_url"];
  if (!url) return std::nullopt;
  if ((!url->starts_with("http://") && !url->starts_with("https://")) ||
      url->find_first_of("@?# ") != std::string::npos) {
    throw InputError(
        fmt::format("the endpoint from {}, AWS_ENDPOINT_URL or the profile's endpoint_url must "
                    "look like https://HOST[:PORT]",
                    variable));
  }
  return std::string(without_final_slashes(*url));
}

std::string host_of(std::string_view service, std::string_view region) {
  return fmt::format("{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

}  // namespace

AwsProfile::AwsProfile(const CloudEnvironment& environment)
    : name_(environment.first_of({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}).value_or("default")) {
  const std::string config = shared_file(environment, "AWS_CONFIG_FILE", "config");
  const std::string keys = shared_file(environment, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
  const bool is_default = name_ == "default";
  if (is_default) read_section(config, name_, values_);
  const bool is_configured = read_section(config, "profile " + name_, values_);
  const bool has_keys = read_section(keys, name_, values_);
  if (!is_default && !is_configured && !has_keys) {
    throw InputError(
        fmt::format("AWS's config and credentials files have no profile \"{}\"", name_));
  }
  if (const auto services = (*this)["services"]) {
    read_section(config, "services " + *services, values_);
  }
}

std::optional<std::string> AwsProfile::operator[](const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

AwsEndpoints::AwsEndpoints(const CloudEnvironment& environment, const AwsProfile& profile)
    : region_(environment.first_of({"AWS_REGION", "AWS_DEFAULT_REGION"})
                  .value_or(profile["region"].value_or("us-east-1"))),
      s3_(endpoint_for(environment, "AWS_ENDPOINT_URL_S3", profile, "s3")),
      sts_(endpoint_for(environment, "AWS_ENDPOINT_URL_STS", profile, "sts")),
      prefers_subdomains_(profile["s3.addressing_style"] == "virtual") {
  if (!s3_ && !is_region_name(region_)) {
    throw InputError(fmt::format("\"{}\" is not the name of an AWS region", region_));
  }
}

std::string AwsEndpoints::s3(std::string_view bucket, std::string_view region) const {
  const std::string url = s3_.value_or("https://" + host_of("s3", region));
  // The certificate covers one more label, and so no name with a dot.
  if ((s3_ && !prefers_subdomains_) || !is_plain_label(bucket)) {
    return fmt::format("{}/{}", url, bucket);
  }
  const std::size_t host = url.find("//") + 2;
  return fmt::format("{}{}.{}", url.substr(0, host), bucket, url.substr(host));
}

std::string AwsEndpoints::sts() const {
  return sts_.value_or("https://" + host_of("sts", region_));
}

bool is_region_name(std::string_view name) { return is_plain_label(name); }

}  // namespace holdfast
