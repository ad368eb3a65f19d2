#include "serve/media_type.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <vector>

#include "core/base/encoding.h"
#include "data/features/image.h"
#include "data/formats/numbers.h"
#include "serve/errors.h"

namespace holdfast {
namespace {

struct KnownType {
  std::string_view name;
  BodyFormat format;
};

constexpr std::array kAnswerTypes{KnownType{"application/json", BodyFormat::json},
                                  KnownType{"application/jsonlines", BodyFormat::json_lines},
                                  KnownType{"application/jsonl", BodyFormat::json_lines},
                                  KnownType{"application/x-ndjson", BodyFormat::json_lines},
                                  KnownType{"text/csv", BodyFormat::csv}};
constexpr std::array kOtherTypes{
    KnownType{"text/tab-separated-values", BodyFormat::csv},
    KnownType{"text/libsvm", BodyFormat::libsvm},
    KnownType{"text/x-libsvm", BodyFormat::libsvm},
    KnownType{"application/vnd.apache.parquet", BodyFormat::columns},
    KnownType{"application/x-parquet", BodyFormat::columns},
    KnownType{"application/vnd.apache.arrow.file", BodyFormat::columns},
    KnownType{"application/vnd.apache.arrow.stream", BodyFormat::columns},
    KnownType{"application/x-tfrecord", BodyFormat::tfrecord},
    KnownType{"image/jpeg", BodyFormat::image},
    KnownType{"image/jpg", BodyFormat::image},
    KnownType{"image/png", BodyFormat::image},
    KnownType{"image/webp", BodyFormat::image},
    KnownType{"image/*", BodyFormat::image},
    KnownType{"application/x-image", BodyFormat::image}};

/// The parts, at least one, in lower case and without spaces or quotes.
std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else if (letter != ' ' && letter != '\t' && letter != '"') {
      parts.back() +=
          letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
  }
  return parts;
}

/// One item of an Accept header.
struct Range {
  explicit Range(std::string_view text) {
    const std::vector<std::string> parts = split(text, ';');
    name = parts.front();
    for (const std::string& part : parts) {
      if (part.starts_with("q=")) quality = parse_number(part.substr(2)).value_or(1);
      if (part == "header=present" || part == "header=absent")
        has_header = part == "header=present";
    }
  }

  /// 3 if it names the type, 2 if its family, 1 if any type, and otherwise 0.
  int closeness(std::string_view type) const {
    if (name == type) return 3;
    if (name == "*/*") return 1;
    return name.ends_with("/*") && type.starts_with(name.substr(0, name.size() - 1)) ? 2 : 0;
  }

  std::string name;
  float quality = 1;
  std::optional<bool> has_header;
};

}  // namespace

BodyFormat body_format(std::string_view content_type, std::string_view start) {
  const std::string name = split(content_type, ';').front();
  for (const std::span types : {std::span<const KnownType>(kAnswerTypes), {kOtherTypes}}) {
    const auto known = std::ranges::find(types, name, &KnownType::name);
    if (known != types.end()) return known->format;
  }
  if (name.empty() || name == "application/x-www-form-urlencoded" ||
      name == "application/octet-stream") {
    if (is_image(start)) return BodyFormat::image;
    if (start.starts_with(kByteOrderMark)) start.remove_prefix(kByteOrderMark.size());
    const std::size_t first = start.find_first_not_of(" \t\r\n");
    if (first != std::string_view::npos && start[first] == '{') return BodyFormat::json;
  }
  throw HttpError(
      HttpStatus::unsupported_media_type,
      fmt::format("Content-Type is {}; it can be application/json, application/jsonlines, "
                  "text/csv, text/libsvm, application/vnd.apache.parquet, application/x-tfrecord, "
                  "image/jpeg, image/png or image/webp",
                  content_type.empty() ? "missing" : quoted_excerpt(content_type)));
}

std::string body_charset(std::string_view content_type) {
  constexpr std::string_view kParameter = "charset=";
  for (const std::string& part : split(content_type, ';')) {
    if (!part.starts_with(kParameter)) continue;
    std::string name = part.substr(kParameter.size());
    if (is_encoding(name)) return name;
    throw HttpError(HttpStatus::unsupported_media_type,
                    fmt::format("Content-Type has the charset {}, which is no known encoding",
                                quoted_excerpt(name)));
  }
  return {};
}

Compression body_compression(std::string_view content_encoding) {
  const std::string name = split(content_encoding, ';').front();
  if (name.empty() || name == "identity") return Compression::none;
  if (name == "gzip" || name == "x-gzip") return Compression::gzip;
  if (name == "deflate") return Compression::zlib;
  if (name == "zstd") return Compression::zstd;
  throw HttpError(HttpStatus::unsupported_media_type,
                  fmt::format("Content-Encoding is {}; it can be gzip, deflate or zstd",
                              quoted_excerpt(content_encoding)));
}

AnswerForm answer_form(std::string_view accept) {
  if (accept.empty()) return {};
  std::vector<Range> ranges;
  for (const std::string& item : split(accept, ',')) ranges.emplace_back(item);

  std::optional<AnswerForm> best;
  std::tuple<float, int, std::ptrdiff_t> best_rank;
  for (const KnownType& type : kAnswerTypes) {
    const auto closeness = [&](const Range& range) { return range.closeness(type.name); };
    const auto range = std::ranges::max_element(ranges, {}, closeness);
    if (closeness(*range) == 0 || !(range->quality > 0)) continue;
    const std::tuple rank(range->quality, closeness(*range), ranges.end() - range);
    if (best && rank <= best_rank) continue;
    best = {.format = type.format, .content_type = type.name, .has_header = range->has_header};
    best_rank = rank;
  }
  if (best) return *best;
  throw HttpError(HttpStatus::not_acceptable,
                  fmt::format("Accept is {}; the answer can be application/json, "
                              "application/jsonlines or text/csv",
                              quoted_excerpt(accept)));
}

}  // namespace holdfast
