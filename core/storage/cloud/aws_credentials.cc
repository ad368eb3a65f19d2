#include "core/storage/cloud/aws_credentials.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/base/subprocess.h"
#include "core/storage/cloud/xml.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

using FetchedKey = Expiring<AwsKey>::Fetched;

constexpr Duration kProcessTimeout = std::chrono::seconds(60);
/// A container that is too many hops away never gets its session token, so the first wait is short.
constexpr Duration kFirstSessionStall = std::chrono::seconds(2);
constexpr int kMostSessionRefusals = 3;

/// `field` looks up a part of what `source` has answered.
template <class Field>
FetchedKey key_in(const Field& field, const char* token_name, std::string_view source) {
  FetchedKey key{.value = {.id = field("AccessKeyId"),
                           .secret = field("SecretAccessKey"),
                           .session_token = field(token_name)},
                 .expiry = parse_iso_time(field("Expiration"))};
  if (key.value.id.empty() || key.value.secret.empty()) {
    throw InputError(fmt::format("{} gave no AccessKeyId and SecretAccessKey", source));
  }
  return key;
}

FetchedKey key_in_json(std::string_view json, const char* token_name, std::string_view source) {
  const JsonFields fields(json);
  return key_in([&](const char* name) { return fields[name]; }, token_name, source);
}

FetchedKey fixed_key(std::string id, const std::optional<std::string>& secret,
                     const std::optional<std::string>& token, std::string_view complaint) {
  if (!secret) throw InputError(std::string(complaint));
  return {.value = {.id = std::move(id), .secret = *secret, .session_token = token.value_or("")}};
}

std::string token_in(const std::string& file) {
  const std::optional<std::string> text = read_settings_file(file);
  if (!text) throw InputError(fmt::format("the token file {} does not exist", file));
  return std::string(trim_blanks(*text));
}

FetchedKey from_web_identity(const CloudEnvironment& environment, const AwsProfile& profile,
                             const std::string& file, const HttpClient& http) {
  std::optional<std::string> role = environment.variable("AWS_ROLE_ARN");
  if (!role) role = profile["role_arn"];
  if (!role) throw InputError("a web identity token needs AWS_ROLE_ARN or the profile's role_arn");
  const std::string token = token_in(file);
  const std::string form = to_query_string(
      {{"Action", "AssumeRoleWithWebIdentity"},
       {"Version", "2011-06-15"},
       {"RoleArn", *role},
       {"RoleSessionName", environment.variable("AWS_ROLE_SESSION_NAME")
                               .value_or(profile["role_session_name"].value_or("holdfast"))},
       {"WebIdentityToken", token}});
  const HttpResponse response = http.send_with_retries(
      [&] {
        return HttpRequest{.method = "POST",
                           .url = AwsEndpoints(environment, profile).sts() + "/",
                           .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                           .body = {bytes_of(form)}};
      },
      [](HttpResponse& answer) {
        const std::string code = xml_text(parse_xml(answer.body), "Code");
        answer.is_transient |= code == "IDPCommunicationError" || code == "Throttling";
      });
  const pugi::xml_document xml = parse_xml(response.body);
  if (!response.is_ok()) {
    throw_http_error("STS gave no key for the role " + *role, response,
                     without_secret(xml_text(xml, "Message"), token));
  }
  return key_in([&](const char* name) { return xml_text(xml, name); }, "SessionToken", "STS");
}

std::optional<FetchedKey> from_profile(const AwsProfile& profile) {
  for (const char* key : {"role_arn", "sso_session", "sso_start_url", "login_session"}) {
    if (!profile[key]) continue;
    throw InputError(fmt::format(
        "the AWS profile \"{0}\" uses {1}, which is not supported; use another profile with "
        "`credential_process = aws configure export-credentials --profile {0}`",
        profile.name(), key));
  }
  if (const auto id = profile["aws_access_key_id"]) {
    return fixed_key(
        *id, profile["aws_secret_access_key"], profile["aws_session_token"],
        fmt::format("the AWS profile \"{}\" lacks aws_secret_access_key", profile.name()));
  }
  const std::optional<std::string> command = profile["credential_process"];
  if (!command) return std::nullopt;
  const std::string name =
      fmt::format("the credential_process of the AWS profile \"{}\"", profile.name());
  const Command shell{.program = "/bin/sh", .arguments = {"sh", "-c", *command}};
  return key_in_json(output_of(shell, name, kProcessTimeout), "SessionToken", name);
}

std::optional<FetchedKey> from_container(const CloudEnvironment& environment,
                                         const HttpClient& http) {
  const auto path = environment.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const auto url = path ? "http://169.254.170.2" + *path
                        : environment.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
  if (!url) return std::nullopt;
  if (!is_container_endpoint(*url)) {
    throw InputError(
        "the URL of the container's credentials must be https://, on loopback, or that of ECS or "
        "EKS");
  }
  HttpRequest request{.url = *url, .is_local = true};
  if (const auto file = environment.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")) {
    request.headers["authorization"] = token_in(*file);
  } else if (const auto token = environment.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
    request.headers["authorization"] = *token;
  }
  const HttpResponse response = http.send_with_retries([&] { return request; });
  if (!response.is_ok()) throw_http_error("the container's credentials cannot be had", response);
  return key_in_json(response.body, "Token", "the container's credential server");
}

/// Anonymous if the instance has no role.
FetchedKey from_instance(const std::string& server, const HttpClient& http) {
  const auto ask = [&](std::string_view role) {
    int refusals = 0;
    HttpResponse session;
    const auto make = [&] {
      session = http.send({.method = "PUT",
                           .url = server + "/latest/api/token",
                           .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}},
                           .is_local = true,
                           .stall = kFirstSessionStall * (1 << refusals)});
      HttpRequest request{
          .url = fmt::format("{}/latest/meta-data/iam/security-credentials/{}", server, role),
          .is_local = true};
      // A container may be one hop too far for IMDSv2's session token, and be allowed IMDSv1.
      if (session.is_ok()) request.headers["x-aws-ec2-metadata-token"] = session.body;
      return request;
    };
    return http.send_with_retries(make, [&](HttpResponse& answer) {
      if (answer.status != 401) return;
      const bool was_busy = session.is_unreachable || (session.is_transient && session.status != 0);
      answer.is_transient = was_busy || ++refusals < kMostSessionRefusals;
    });
  };
  HttpResponse response = ask("");
  const std::string role(trim_blanks(response.body));
  if (response.status == 404 || (response.is_ok() && role.empty())) return {};
  if (response.is_ok()) response = ask(percent_encode(role, "+=,@"));
  if (!response.is_ok()) {
    throw_http_error("EC2's metadata server gave no credentials", response,
                     "AWS_EC2_METADATA_DISABLED=true does without them");
  }
  return key_in_json(response.body, "Token", "EC2's metadata server");
}

}  // namespace

bool is_container_endpoint(std::string_view url) {
  constexpr std::string_view kPlain = "http://";
  constexpr std::array<std::string_view, 6> kHosts{
      "169.254.170.2", "169.254.170.23", "[fd00:ec2::23]", "127.0.0.1", "localhost", "[::1]"};
  if (!url.starts_with(kPlain)) return url.starts_with("https://");
  url.remove_prefix(kPlain.size());
  const std::string_view authority = url.substr(0, url.find('/'));
  return std::ranges::any_of(kHosts, [&](std::string_view host) {
    if (!authority.starts_with(host)) return false;
    const std::string_view port = authority.substr(host.size());
    return port.empty() || (port.front() == ':' && parse_decimal(port.substr(1)));
  });
}

FetchedKey fetch_aws_key(const CloudEnvironment& environment, const HttpClient& http) {
  if (const auto id = environment.variable("AWS_ACCESS_KEY_ID")) {
    return fixed_key(*id, environment.variable("AWS_SECRET_ACCESS_KEY"),
                     environment.variable("AWS_SESSION_TOKEN"),
                     "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
  }
  const AwsProfile profile(environment);
  std::optional<std::string> token_file = environment.variable("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (!token_file) token_file = profile["web_identity_token_file"];
  if (token_file) return from_web_identity(environment, profile, *token_file, http);
  if (std::optional<FetchedKey> key = from_profile(profile)) return *key;
  if (std::optional<FetchedKey> key = from_container(environment, http)) return *key;
  if (const auto server = aws_metadata_server(environment)) return from_instance(*server, http);
  return {};
}

}  // namespace holdfast
