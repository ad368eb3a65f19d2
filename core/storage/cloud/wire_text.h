#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

// The small formats that the clouds' answers are made of.

namespace holdfast {

using WallTime = std::chrono::sys_seconds;

WallTime wall_time_now();
/// "2026-03-01T12:00:00Z", with or without a fraction or an offset.
std::optional<WallTime> parse_iso_time(const std::string& text);
/// The same in seconds since 1970, or 0.
double iso_time_in_seconds(const std::string& text);
/// "Sun, 01 Mar 2026 12:00:00 GMT".
std::optional<WallTime> parse_http_time(const std::string& text);

std::optional<std::uint64_t> parse_decimal(std::string_view text);

using Query = std::map<std::string, std::string>;

/// Encoded, sorted and joined by "&".
std::string to_query_string(const Query& query);

/// The strings and numbers at the top of a JSON object, as text; those of an object within it are
/// called "outer.inner". Empty for anything else: a parser's message might quote a secret.
class JsonFields {
 public:
  explicit JsonFields(std::string_view json);

  /// Empty if there is none.
  std::string operator[](const std::string& name) const;

 private:
  std::map<std::string, std::string> fields_;
};

/// `text` with "..." in place of `secret`, which a server may have quoted.
std::string without_secret(std::string text, std::string_view secret);

}  // namespace holdfast
