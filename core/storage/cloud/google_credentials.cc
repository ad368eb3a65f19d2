#include "core/storage/cloud/google_credentials.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include "core/storage/cloud/signing.h"

namespace holdfast {
namespace {

using Fetched = Expiring<std::string>::Fetched;

constexpr std::int64_t kTokenSeconds = 3600;
constexpr double kMetadataSeconds = 3;
constexpr std::string_view kTokenServer = "https://oauth2.googleapis.com/token";

Fetched token_in(const HttpResponse& response, std::string_view source) {
  const JsonFields fields(response.body);
  if (fields["access_token"].empty()) {
    throw InputError(fmt::format("the answer for {} has no access_token", source));
  }
  const std::chrono::seconds life(parse_decimal(fields["expires_in"]).value_or(kTokenSeconds));
  return {.value = fields["access_token"], .expiry = wall_time_now() + life};
}

std::string assertion_for(const JsonFields& account, const std::string& file) {
  const std::int64_t now = wall_time_now().time_since_epoch().count();
  nlohmann::json header = {{"alg", "RS256"}, {"typ", "JWT"}};
  if (!account["private_key_id"].empty()) header["kid"] = account["private_key_id"];
  const nlohmann::json claims = {{"iss", account["client_email"]},
                                 {"scope", "https://www.googleapis.com/auth/devstorage.read_write"},
                                 {"aud", kTokenServer},
                                 {"iat", now},
                                 {"exp", now + kTokenSeconds}};
  std::optional<std::string> jwt = signed_jwt(header.dump(), claims.dump(), account["private_key"]);
  if (!jwt) throw InputError(fmt::format("the private_key in {} is not an RSA key", file));
  return std::move(*jwt);
}

Query grant_for(const JsonFields& account, const std::string& file) {
  const std::string type = account["type"];
  if (type == "service_account") {
    return {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
            {"assertion", assertion_for(account, file)}};
  }
  if (type == "authorized_user") {
    return {{"grant_type", "refresh_token"},
            {"client_id", account["client_id"]},
            {"client_secret", account["client_secret"]},
            {"refresh_token", account["refresh_token"]}};
  }
  if (type.empty()) throw InputError(file + " is not a JSON file of Google credentials");
  throw InputError(
      fmt::format("{} holds credentials of the type {}; only service_account and authorized_user "
                  "are supported",
                  file, type));
}

Fetched from_file(const std::string& text, const std::string& file, const HttpClient& http) {
  const JsonFields account(text);
  Query grant = grant_for(account, file);
  const std::string form = to_query_string(grant);
  const std::string named = account["token_uri"];
  const HttpResponse response = http.send_with_retries([&] {
    return HttpRequest{.method = "POST",
                       .url = named.empty() ? std::string(kTokenServer) : named,
                       .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                       .body = {bytes_of(form)}};
  });
  if (response.is_ok()) return token_in(response, file);
  const JsonFields refusal(response.body);
  std::string detail = refusal["error"];
  if (!refusal["error_description"].empty()) detail += ": " + refusal["error_description"];
  for (const char* secret : {"assertion", "client_secret", "refresh_token"}) {
    detail = without_secret(std::move(detail), grant[secret]);
  }
  throw_http_error("no token was given for " + file, response, detail);
}

std::optional<std::string> gcloud_file(const CloudEnvironment& environment) {
  const std::string name = "/application_default_credentials.json";
  if (const auto folder = environment.variable("CLOUDSDK_CONFIG")) return *folder + name;
  if (const auto home = environment.variable("HOME")) return *home + "/.config/gcloud" + name;
  return std::nullopt;
}

/// Anonymous if the instance has no service account.
Fetched token_from_instance(const std::string& server, const CloudEnvironment& environment,
                            const HttpClient& http) {
  // Google's libraries read the variable too. A short time that is meant for them would never let a
  // slow answer through.
  const Duration stall = std::max(environment.seconds("GCE_METADATA_TIMEOUT", 0, kMetadataSeconds),
                                  http.limits().stall);
  const HttpResponse response = http.send_with_retries([&] {
    return HttpRequest{
        .url = server + "/computeMetadata/v1/instance/service-accounts/default/token",
        .headers = {{"metadata-flavor", "Google"}},
        .is_local = true,
        .stall = stall};
  });
  if (response.status == 404) return {};
  if (!response.is_ok()) {
    throw_http_error("Google's metadata server gave no token", response,
                     "NO_GCE_CHECK=true does without one");
  }
  return token_in(response, "Google's metadata server");
}

}  // namespace

Fetched fetch_google_token(const CloudEnvironment& environment, const HttpClient& http) {
  if (environment.variable("STORAGE_EMULATOR_HOST")) return {};
  if (const auto file = environment.variable("GOOGLE_APPLICATION_CREDENTIALS")) {
    if (file->find('{') != std::string::npos) {
      throw InputError("GOOGLE_APPLICATION_CREDENTIALS must name a file, not hold its text");
    }
    const std::optional<std::string> text = read_settings_file(*file);
    if (!text) throw InputError("GOOGLE_APPLICATION_CREDENTIALS names no file: " + *file);
    return from_file(*text, *file, http);
  }
  if (const auto file = gcloud_file(environment)) {
    if (const auto text = read_settings_file(*file)) return from_file(*text, *file, http);
  }
  if (const auto server = google_metadata_server(environment))
    return token_from_instance(*server, environment, http);
  return {};
}

}  // namespace holdfast
