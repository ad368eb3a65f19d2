#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "model/export.h"

namespace holdfast {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

using Json = nlohmann::json;

constexpr std::size_t kPrefixBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// The header, a tensor's entry, its shape, and a number in that.
constexpr int kMaxDepth = 3;

/// Where a tensor's floats lie in the file's data.
struct Extent {
  const Parameter* tensor = nullptr;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

std::size_t bytes_of(const Parameter& tensor) {
  return element_count(tensor.shape) * sizeof(float);
}

[[noreturn]] void refuse(std::string_view origin, std::string_view problem) {
  throw InputError(fmt::format("{}: {}", origin, printable(problem)));
}

std::uint64_t header_length(std::span<const std::byte> file, std::string_view origin) {
  if (file.size() < kPrefixBytes) refuse(origin, "too short to be a safetensors file");
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), kPrefixBytes);
  if (length > kMaxHeaderBytes) refuse(origin, "not a safetensors file");
  if (length > file.size() - kPrefixBytes) refuse(origin, "cut short within its header");
  return length;
}

Json parse_header(std::span<const std::byte> text, std::string_view origin) {
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > kMaxDepth) refuse(origin, "its header is nested too deeply for safetensors");
    return true;
  };
  Json header = Json::parse(text.begin(), text.end(), limit_depth, /*allow_exceptions=*/false);
  if (!header.is_object()) refuse(origin, "its header is not a JSON object");
  header.erase("__metadata__");
  return header;
}

bool are_counts(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
}

Extent locate(const Json& header, const Parameter& tensor, std::string_view origin) {
  const std::string subject = fmt::format("tensor \"{}\"", tensor.name);
  const auto entry = header.find(tensor.name);
  if (entry == header.end() || !entry->is_object()) refuse(origin, subject + " is missing");
  if (const Json type = entry->value("dtype", Json()); type != "F32") {
    refuse(origin, fmt::format("{} has dtype {}, not \"F32\"", subject, type.dump()));
  }
  if (const Json shape = entry->value("shape", Json()); shape != Json(tensor.shape)) {
    refuse(origin, fmt::format("{} has shape {}, but the model needs {}", subject, shape.dump(),
                               Json(tensor.shape).dump()));
  }
  const Json offsets = entry->value("data_offsets", Json());
  if (offsets.is_array() && offsets.size() == 2 && offsets[0].is_number_unsigned() &&
      offsets[1].is_number_unsigned()) {
    const Extent extent{.tensor = &tensor,
                        .begin = offsets[0].get<std::uint64_t>(),
                        .end = offsets[1].get<std::uint64_t>()};
    if (extent.begin <= extent.end && extent.end - extent.begin == bytes_of(tensor)) return extent;
  }
  refuse(origin, fmt::format("{} has data_offsets {}, which do not span its {} bytes", subject,
                             offsets.dump(), bytes_of(tensor)));
}

void require_exact_cover(std::vector<Extent> extents, std::size_t bytes, std::string_view origin) {
  std::ranges::sort(extents, {}, &Extent::begin);
  std::uint64_t covered = 0;
  for (const Extent& extent : extents) {
    const std::string& name = extent.tensor->name;
    if (extent.begin != covered) {
      refuse(origin,
             fmt::format("tensor \"{}\" does not begin where the one before it ends", name));
    }
    if (extent.end > bytes) refuse(origin, fmt::format("cut short within tensor \"{}\"", name));
    covered = extent.end;
  }
  if (covered != bytes) refuse(origin, counted(bytes - covered, "byte") + " after the last tensor");
}

}  // namespace

std::string safetensors_header(const ParameterLayout& layout) {
  Json header = Json::object();
  std::size_t begin = 0;
  for (const Parameter& tensor : layout.tensors) {
    const std::size_t end = begin + bytes_of(tensor);
    header[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
    begin = end;
  }
  std::string text = header.dump();
  // So that a reader that maps the file finds the floats aligned.
  while (text.size() % kPrefixBytes != 0) text += ' ';
  const std::uint64_t length = text.size();
  std::string prefix(kPrefixBytes, '\0');
  std::memcpy(prefix.data(), &length, kPrefixBytes);
  return prefix + text;
}

std::optional<std::uint64_t> safetensors_header_end(std::span<const std::byte> start) {
  if (start.size() <= kPrefixBytes || start[kPrefixBytes] != std::byte{'{'}) return std::nullopt;
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kPrefixBytes);
  return length <= kMaxHeaderBytes ? std::optional(kPrefixBytes + length) : std::nullopt;
}

std::vector<StoredTensor> list_safetensors(std::span<const std::byte> start,
                                           std::uint64_t file_bytes, std::string_view origin) {
  const std::uint64_t length = header_length(start, origin);
  const Json header = parse_header(start.subspan(kPrefixBytes, length), origin);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    const bool is_whole = entry.is_object() && entry.value("dtype", Json()).is_string() &&
                          are_counts(entry.value("shape", Json())) &&
                          are_counts(entry.value("data_offsets", Json())) &&
                          entry["data_offsets"].size() == 2;
    if (!is_whole) {
      refuse(origin, fmt::format("tensor \"{}\" lacks a dtype, a shape or data_offsets", name));
    }
    if (entry["data_offsets"][1].get<std::uint64_t>() > file_bytes - kPrefixBytes - length) {
      refuse(origin, fmt::format("cut short within tensor \"{}\"", name));
    }
    tensors.push_back({.name = name, .type = entry["dtype"], .shape = entry["shape"]});
  }
  return tensors;
}

void load_safetensors(std::span<const std::byte> file, const ParameterLayout& layout,
                      std::span<float> weights, std::string_view origin) {
  expect(weights.size() == layout.size, "the weights have the model's layout");
  const std::uint64_t length = header_length(file, origin);
  Json header = parse_header(file.subspan(kPrefixBytes, length), origin);
  const std::span<const std::byte> data = file.subspan(kPrefixBytes + length);

  std::vector<Extent> extents;
  for (const Parameter& tensor : layout.tensors) {
    extents.push_back(locate(header, tensor, origin));
    header.erase(tensor.name);
  }
  if (!header.empty()) {
    refuse(origin, fmt::format("tensor \"{}\" is not in the model", header.begin().key()));
  }
  require_exact_cover(extents, data.size(), origin);

  std::ranges::fill(weights, 0.0F);
  for (const Extent& extent : extents) {
    std::memcpy(&weights[extent.tensor->offset], &data[extent.begin], extent.end - extent.begin);
  }
}

}  // namespace holdfast
