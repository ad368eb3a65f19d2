#include "checkpoint/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/base/error.h"
#include "core/base/rows.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

using Json = nlohmann::json;

constexpr std::size_t kPrefixBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// The header, a tensor's entry, its shape, and a number in that.
constexpr int kMaxDepth = 3;

/// Where a tensor lies in the file's data.
struct Extent {
  std::string name;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

StoredTensor stored(const Parameter& tensor) { return {tensor.name, tensor.dtype, tensor.shape}; }

StoredTensor ids_of(const TableLayout& table, std::uint64_t rows) {
  return {table.name + ".ids", id_type_of(table), {static_cast<std::int64_t>(rows)}};
}

StoredTensor rows_of(const TableLayout& table, std::uint64_t rows) {
  return {table.name + ".rows",
          "F32",
          {static_cast<std::int64_t>(rows), static_cast<std::int64_t>(table.width)}};
}

/// 0 for a type that nothing here reads.
std::size_t bytes_each(std::string_view type) {
  if (type == "BOOL" || type == "U8" || type == "I8") return 1;
  if (type == "I16" || type == "F16" || type == "BF16") return 2;
  if (type == "I32" || type == "F32") return 4;
  return type == "I64" || type == "F64" || type == "U64" ? 8 : 0;
}

std::size_t bytes_of(const StoredTensor& tensor) {
  return element_count(tensor.shape) * bytes_each(tensor.type);
}

/// Each dense tensor under its own name, and then under its aliases.
std::vector<Parameter> under_every_name(const ParameterLayout& layout) {
  std::vector<Parameter> named;
  for (const Parameter& tensor : layout.all_tensors()) {
    named.push_back(tensor);
    for (const std::string& alias : tensor.aliases) named.emplace_back(tensor).name = alias;
  }
  return named;
}

[[noreturn]] void refuse(std::string_view origin, std::string_view problem) {
  throw InputError(fmt::format("{}: {}", origin, printable(problem)));
}

struct Header {
  /// By name.
  Json tensors;
  std::uint64_t data_offset = 0;
  std::uint64_t data_bytes = 0;
};

Header read_header(const ReadableFile& file, std::string_view origin) {
  if (file.size() < kPrefixBytes) refuse(origin, "too short to be a safetensors file");
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxHeaderBytes) refuse(origin, "not a safetensors file");
  if (length > file.size() - kPrefixBytes) refuse(origin, "cut short within its header");
  std::vector<std::byte> text(length);
  file.read(kPrefixBytes, text);

  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > kMaxDepth) refuse(origin, "its header is nested too deeply for safetensors");
    return true;
  };
  Json tensors = Json::parse(text.begin(), text.end(), limit_depth, /*allow_exceptions=*/false);
  if (!tensors.is_object()) refuse(origin, "its header is not a JSON object");
  tensors.erase("__metadata__");
  return {std::move(tensors), kPrefixBytes + length, file.size() - kPrefixBytes - length};
}

bool are_counts(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
}

Extent locate(const Json& header, const StoredTensor& tensor, std::string_view origin) {
  const std::string subject = fmt::format("tensor \"{}\"", tensor.name);
  const auto entry = header.find(tensor.name);
  if (entry == header.end() || !entry->is_object()) refuse(origin, subject + " is missing");
  if (const Json type = entry->value("dtype", Json()); type != tensor.type) {
    refuse(origin, fmt::format("{} has dtype {}, not \"{}\"", subject, type.dump(), tensor.type));
  }
  if (const Json shape = entry->value("shape", Json()); shape != Json(tensor.shape)) {
    refuse(origin, fmt::format("{} has shape {}, but the model needs {}", subject, shape.dump(),
                               Json(tensor.shape).dump()));
  }
  const Json offsets = entry->value("data_offsets", Json());
  if (offsets.is_array() && offsets.size() == 2 && offsets[0].is_number_unsigned() &&
      offsets[1].is_number_unsigned()) {
    const Extent extent{.name = tensor.name,
                        .begin = offsets[0].get<std::uint64_t>(),
                        .end = offsets[1].get<std::uint64_t>()};
    if (extent.begin <= extent.end && extent.end - extent.begin == bytes_of(tensor)) return extent;
  }
  refuse(origin, fmt::format("{} has data_offsets {}, which do not span its {} bytes", subject,
                             offsets.dump(), bytes_of(tensor)));
}

/// The table's rows according to the header, capped at what the file could hold.
std::uint64_t count_rows(const Json& header, const TableLayout& table, std::uint64_t data_bytes) {
  const auto entry = header.find(ids_of(table, 0).name);
  if (entry == header.end() || !entry->is_object()) return 0;
  const Json shape = entry->value("shape", Json());
  if (!are_counts(shape) || shape.size() != 1) return 0;
  return std::min(shape[0].get<std::uint64_t>(), data_bytes);
}

void require_exact_cover(std::vector<Extent> extents, std::size_t bytes, std::string_view origin) {
  std::ranges::sort(extents, {}, [](const Extent& at) { return std::pair(at.begin, at.end); });
  std::uint64_t covered = 0;
  for (const Extent& extent : extents) {
    const std::string& name = extent.name;
    if (extent.begin != covered) {
      refuse(origin,
             fmt::format("tensor \"{}\" does not begin where the one before it ends", name));
    }
    if (extent.end > bytes) refuse(origin, fmt::format("cut short within tensor \"{}\"", name));
    covered = extent.end;
  }
  if (covered != bytes) refuse(origin, counted(bytes - covered, "byte") + " after the last tensor");
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

/// IEEE 754's binary16: a sign, 5 bits of exponent and 10 of fraction.
float from_half(std::uint16_t bits) {
  using Limits = std::numeric_limits<float>;
  const int exponent = (bits >> 10) & 0x1F;
  const int fraction = bits & 0x3FF;
  float size = 0;
  if (exponent == 0x1F) {
    size = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  } else if (exponent == 0) {
    size = std::ldexp(static_cast<float>(fraction), -24);
  } else {
    size = std::ldexp(static_cast<float>(0x400 + fraction), exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -size : size;
}

}  // namespace

std::string id_type_of(const TableLayout& table) { return table.has_plain_ids ? "I64" : "U64"; }

std::size_t exported_bytes(const Parameter& tensor) { return bytes_of(stored(tensor)); }

DenseOrder::DenseOrder(const ParameterLayout& layout) {
  const std::vector<Parameter> named = under_every_name(layout);
  for (const Parameter& tensor : named) {
    if (bytes_each(tensor.dtype) > 0) continue;
    refuse(tensor.name, fmt::format("an export cannot hold the dtype {}", tensor.dtype));
  }
  for (const std::size_t width : {8U, 4U, 2U, 1U}) {
    std::ranges::copy_if(
        named, std::back_inserter(width >= sizeof(float) ? before_rows : after_rows),
        [&](const Parameter& tensor) { return bytes_each(tensor.dtype) == width; });
  }
}

std::string safetensors_header(const ParameterLayout& layout, std::span<const std::uint64_t> rows) {
  expect(rows.size() == layout.tables.size(), "each table has a count of rows");
  Json header = Json::object();
  std::size_t begin = 0;
  const auto add = [&](const StoredTensor& tensor) {
    const std::size_t end = begin + bytes_of(tensor);
    header[tensor.name] = {
        {"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
    begin = end;
  };
  for (std::size_t i = 0; i < rows.size(); ++i) add(ids_of(layout.tables[i], rows[i]));
  const DenseOrder order(layout);
  for (const Parameter& tensor : order.before_rows) add(stored(tensor));
  for (std::size_t i = 0; i < rows.size(); ++i) add(rows_of(layout.tables[i], rows[i]));
  for (const Parameter& tensor : order.after_rows) add(stored(tensor));
  std::string text = header.dump();
  // So that a reader that maps the file finds the numbers aligned.
  while (text.size() % kPrefixBytes != 0) text += ' ';
  const std::uint64_t length = text.size();
  std::string prefix(kPrefixBytes, '\0');
  std::memcpy(prefix.data(), &length, kPrefixBytes);
  return prefix + text;
}

bool is_safetensors(const ReadableFile& file) {
  std::array<std::byte, kPrefixBytes + 1> start{};
  if (file.size() < start.size()) return false;
  file.read(0, start);
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kPrefixBytes);
  return start.back() == std::byte{'{'} && length <= kMaxHeaderBytes;
}

std::vector<StoredTensor> list_safetensors(const ReadableFile& file, std::string_view origin) {
  const auto [header, data_offset, data_bytes] = read_header(file, origin);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    const bool is_whole = entry.is_object() && entry.value("dtype", Json()).is_string() &&
                          are_counts(entry.value("shape", Json())) &&
                          are_counts(entry.value("data_offsets", Json())) &&
                          entry["data_offsets"].size() == 2;
    if (!is_whole) {
      refuse(origin, fmt::format("tensor \"{}\" lacks a dtype, a shape or data_offsets", name));
    }
    if (entry["data_offsets"][1].get<std::uint64_t>() > data_bytes) {
      refuse(origin, fmt::format("cut short within tensor \"{}\"", name));
    }
    const StoredTensor& tensor = tensors.emplace_back(
        StoredTensor{.name = name,
                     .type = entry["dtype"],
                     .shape = entry["shape"],
                     .offset = data_offset + entry["data_offsets"][0].get<std::uint64_t>()});
    if (bytes_each(tensor.type) > 0) locate(header, tensor, origin);
  }
  return tensors;
}

std::vector<StoredTensor> list_safetensors(const ReadableFile& file, const ParameterLayout& layout,
                                           std::string_view origin) {
  Header whole = read_header(file, origin);
  Json& header = whole.tensors;
  std::vector<Extent> extents;
  std::vector<StoredTensor> tensors;
  const auto take = [&](StoredTensor tensor) {
    extents.push_back(locate(header, tensor, origin));
    header.erase(tensor.name);
    tensor.offset = whole.data_offset + extents.back().begin;
    tensors.push_back(std::move(tensor));
  };
  for (const Parameter& tensor : under_every_name(layout)) take(stored(tensor));
  for (const TableLayout& table : layout.tables) {
    const std::uint64_t rows = count_rows(header, table, whole.data_bytes);
    take(ids_of(table, rows));
    take(rows_of(table, rows));
  }
  if (!header.empty()) {
    refuse(origin, fmt::format("tensor \"{}\" is not in the model", header.begin().key()));
  }
  require_exact_cover(extents, whole.data_bytes, origin);
  return tensors;
}

void read_floats(const ReadableFile& file, const StoredTensor& tensor, std::span<float> values) {
  if (tensor.type == "F32") return file.read(tensor.offset, std::as_writable_bytes(values));
  if (tensor.type == "I64") {
    std::vector<std::int64_t> counts(values.size());
    file.read(tensor.offset, std::as_writable_bytes(std::span(counts)));
    std::ranges::transform(counts, values.begin(),
                           [](std::int64_t count) { return static_cast<float>(count); });
    return;
  }
  std::vector<std::uint16_t> halves(values.size());
  file.read(tensor.offset, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), tensor.type == "F16" ? from_half : from_bfloat16);
}

}  // namespace holdfast
