#include "core/storage/url.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr std::string_view kAfterScheme = "://";

bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

bool is_unreserved(char c) {
  return is_alphanumeric(c) || std::string_view("-._~").find(c) != std::string_view::npos;
}

}  // namespace

bool is_url(std::string_view path) {
  const std::size_t end = path.find(kAfterScheme);
  return end != std::string_view::npos && end > 0 &&
         std::ranges::all_of(path.substr(0, end), is_alphanumeric);
}

BucketUrl BucketUrl::parse(std::string_view url) {
  const std::string_view scheme = url.substr(0, url.find(kAfterScheme));
  if (!is_url(url) || (scheme != "gs" && scheme != "s3")) {
    // The rest of such a URL may hold a password or a signature.
    throw InputError(fmt::format("{}:// is not supported; give a path, or a gs:// or s3:// URL",
                                 printable(scheme)));
  }
  const std::string_view rest = url.substr(scheme.size() + kAfterScheme.size());
  const std::string_view bucket = rest.substr(0, rest.find('/'));
  if (bucket.find(':') != std::string_view::npos) {
    throw InputError(fmt::format("an {}:// URL takes neither credentials nor a port", scheme));
  }
  if (bucket.empty() || !is_alphanumeric(bucket.front()) ||
      !std::ranges::all_of(bucket, is_unreserved)) {
    throw InputError(fmt::format("{} names no bucket; write {}://BUCKET/PATH", url, scheme));
  }
  const std::string_view key = rest.substr(std::min(bucket.size() + 1, rest.size()));
  return {.scheme = std::string(scheme),
          .bucket = std::string(bucket),
          .key = std::string(without_final_slashes(key))};
}

std::string prefix_of(std::string_view folder) {
  return folder.empty() ? std::string() : std::string(folder) + "/";
}

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    if (is_unreserved(c) || kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    const char* const end = digits.data() + digits.size();
    unsigned char byte = 0;
    if (text[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr == end) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

std::string_view without_final_slashes(std::string_view text) {
  return text.substr(0, text.find_last_not_of('/') + 1);
}

std::string_view trim_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace holdfast
