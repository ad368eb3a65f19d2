#include "data/formats/idx.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/text.h"

namespace holdfast {
namespace {

/// A gzipped file cannot be read out of order, so every worker holds it in memory.
constexpr std::uint64_t kMaxInflatedGib = 4;

bool is_gzipped(const DataFile& file) {
  return ByteStream(file, {.read_bytes = 2}).peek(2).starts_with("\x1F\x8B");
}

}  // namespace

IdxReader::IdxReader(const DataFile& file)
    : file_(file),
      is_gzipped_(is_gzipped(file)),
      stream_(file, {.compression = is_gzipped_ ? Compression::gzip : Compression::none}) {
  read_header();
  check_size();
}

void IdxReader::read(std::span<std::byte> bytes) {
  if (stream_.read(bytes) < bytes.size()) refuse_as_truncated(stream_.position());
  if (stream_.position() < header_.header_bytes + header_.data_bytes()) return;
  // Corruption can lengthen a gzip stream. Read on, so that its checksum gets the blame.
  std::array<std::byte, 1 << 16> rest;
  if (stream_.read(rest) > 0) refuse_as_too_long();
}

void IdxReader::read_header() {
  std::array<std::uint8_t, 4> word{};
  const auto read_word = [&] {
    if (stream_.read(std::as_writable_bytes(std::span(word))) == word.size()) return;
    file_.refuse(stream_.position() == 0 ? "is empty" : "is truncated: it ends in its header");
  };
  read_word();
  header_.type = static_cast<IdxType>(word[2]);
  header_.record_bytes = element_bytes(header_.type);
  const std::size_t rank = word[3];
  if (word[0] != 0 || word[1] != 0 || header_.record_bytes == 0 || rank == 0) {
    file_.refuse(fmt::format("is not an IDX file: it begins with the bytes {:02x}{}",
                             fmt::join(word, " "), is_gzipped_ ? " once inflated" : ""));
  }

  bool overflowed = false;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    read_word();
    std::uint32_t extent = 0;
    for (const std::uint8_t byte : word) extent = (extent << 8U) | byte;
    if (axis == 0) {
      header_.records = extent;
    } else {
      header_.shape.push_back(extent);
      overflowed |= __builtin_mul_overflow(header_.record_bytes, extent, &header_.record_bytes);
    }
  }
  header_.header_bytes = stream_.position();
  std::int64_t total = 0;
  if (overflowed || __builtin_mul_overflow(header_.record_bytes, header_.records, &total)) {
    file_.refuse("is corrupt: its header gives an impossible size");
  }
  if (total == 0) file_.refuse("has no records");
}

void IdxReader::check_size() const {
  if (!is_gzipped_) {
    const std::uint64_t found = file_.size() - header_.header_bytes;
    if (found < header_.data_bytes()) refuse_as_truncated(file_.size());
    if (found > header_.data_bytes()) refuse_as_too_long();
  } else if (header_.data_bytes() > kMaxInflatedGib << 30U) {
    file_.refuse(fmt::format(
        "says that it inflates to {}, and a gzipped file may hold {} GiB at most: gunzip it",
        counted(header_.data_bytes(), "byte"), kMaxInflatedGib));
  }
}

void IdxReader::refuse_as_truncated(std::uint64_t length) const {
  file_.refuse(fmt::format("is truncated: its header promises {}, but it holds {}",
                           counted(header_.records, "record"),
                           with_commas((length - header_.header_bytes) / header_.record_bytes)));
}

void IdxReader::refuse_as_too_long() const {
  file_.refuse(fmt::format("is corrupt: it goes on after the {} that its header promises",
                           counted(header_.records, "record")));
}

}  // namespace holdfast
