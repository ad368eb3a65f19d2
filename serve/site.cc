#include "serve/site.h"

#include <fmt/core.h>

#include <charconv>
#include <string_view>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr std::uint16_t kUsualPort = 8080;
constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kSageMakerRoot = "/opt/ml";

std::uint16_t sagemaker_port(std::string_view text) {
  if (text.empty()) return kUsualPort;
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error == std::errc() && end == text.end()) return port;
  throw InputError(
      fmt::format("SAGEMAKER_BIND_TO_PORT is \"{}\", which is not a port", printable(text)));
}

}  // namespace

Site choose_site(const SiteFlags& flags, const Getenv& getenv) {
  if (flags.host && flags.host->empty()) throw InputError("--host is empty");
  if (flags.model_dir) {
    return {*flags.model_dir, {flags.host.value_or(kLoopback), flags.port.value_or(kUsualPort)}};
  }
  const std::string root = getenv("HOLDFAST_SAGEMAKER_ROOT").value_or(kSageMakerRoot);
  return {
      fmt::format("{}/model", root),
      {flags.host.value_or(root == kSageMakerRoot ? "0.0.0.0" : kLoopback),
       flags.port ? *flags.port : sagemaker_port(getenv("SAGEMAKER_BIND_TO_PORT").value_or(""))}};
}

}  // namespace holdfast
