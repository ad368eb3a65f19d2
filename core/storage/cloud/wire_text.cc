#include "core/storage/cloud/wire_text.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <charconv>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/storage/url.h"

namespace holdfast {

WallTime wall_time_now() {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

std::optional<WallTime> parse_iso_time(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  while (*rest == '.' || (*rest >= '0' && *rest <= '9')) ++rest;
  std::tm zone{};
  if (*rest != '\0' && ::strptime(rest, "%z", &zone) == nullptr) return std::nullopt;
  return WallTime(std::chrono::seconds(::timegm(&parts) - zone.tm_gmtoff));
}

double iso_time_in_seconds(const std::string& text) {
  return static_cast<double>(parse_iso_time(text).value_or(WallTime()).time_since_epoch().count());
}

std::optional<WallTime> parse_http_time(const std::string& text) {
  const std::time_t seconds = curl_getdate(text.c_str(), nullptr);
  if (seconds < 0) return std::nullopt;
  return WallTime(std::chrono::seconds(seconds));
}

std::optional<std::uint64_t> parse_decimal(std::string_view text) {
  std::uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

std::string to_query_string(const Query& query) {
  Query encoded;
  for (const auto& [name, value] : query) encoded[percent_encode(name)] = percent_encode(value);
  std::string text;
  for (const auto& [name, value] : encoded) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
}

JsonFields::JsonFields(std::string_view json) {
  const auto add = [&](const std::string& name, const nlohmann::json& value) {
    if (value.is_string()) fields_[name] = value.get<std::string>();
    if (value.is_number()) fields_[name] = value.dump();
  };
  const auto root = nlohmann::json::parse(json, nullptr, false);
  if (!root.is_object()) return;
  for (const auto& outer : root.items()) {
    add(outer.key(), outer.value());
    if (!outer.value().is_object()) continue;
    for (const auto& inner : outer.value().items()) {
      add(outer.key() + "." + inner.key(), inner.value());
    }
  }
}

std::string JsonFields::operator[](const std::string& name) const {
  const auto found = fields_.find(name);
  return found == fields_.end() ? std::string() : found->second;
}

std::string without_secret(std::string text, std::string_view secret) {
  constexpr std::string_view kDots = "...";
  if (secret.empty()) return text;
  for (std::size_t at = text.find(secret); at != std::string::npos;
       at = text.find(secret, at + kDots.size())) {
    text.replace(at, secret.size(), kDots);
  }
  return text;
}

}  // namespace holdfast
