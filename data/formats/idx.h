#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/base/shape.h"
#include "data/data_file.h"
#include "data/formats/byte_stream.h"

// IDX is MNIST's format: two zero bytes, the element type, the rank, each extent in 32 bits, and
// then the elements, all big-endian. The first extent counts the records.

namespace holdfast {

enum class IdxType : std::uint8_t {
  u8 = 0x08,
  i8 = 0x09,
  i16 = 0x0B,
  i32 = 0x0C,
  f32 = 0x0D,
  f64 = 0x0E
};

/// 0 if `type` is none of the six.
constexpr std::size_t element_bytes(IdxType type) {
  switch (type) {
    case IdxType::u8:
    case IdxType::i8:
      return 1;
    case IdxType::i16:
      return 2;
    case IdxType::i32:
    case IdxType::f32:
      return 4;
    case IdxType::f64:
      return 8;
  }
  return 0;
}

/// Calls `action` with a zero of the type.
template <class Action>
void with_element_type(IdxType type, const Action& action) {
  switch (type) {
    case IdxType::u8:
      return action(std::uint8_t{});
    case IdxType::i8:
      return action(std::int8_t{});
    case IdxType::i16:
      return action(std::int16_t{});
    case IdxType::i32:
      return action(std::int32_t{});
    case IdxType::f32:
      return action(float{});
    case IdxType::f64:
      return action(double{});
  }
}

template <class Element>
Element load_big_endian(const std::byte* source) {
  std::array<std::byte, sizeof(Element)> bytes{};
  std::copy_n(source, bytes.size(), bytes.begin());
  if constexpr (std::endian::native == std::endian::little) {
    for (std::size_t i = 0; i < sizeof(Element) / 2; ++i) {
      std::swap(bytes[i], bytes[bytes.size() - 1 - i]);
    }
  }
  return std::bit_cast<Element>(bytes);
}

struct IdxHeader {
  IdxType type = IdxType::u8;
  std::uint64_t records = 0;
  /// Of one record.
  Shape shape;
  std::uint64_t record_bytes = 0;
  /// Where the records begin.
  std::uint64_t header_bytes = 0;

  std::uint64_t data_bytes() const { return records * record_bytes; }
};

/// Reads an IDX file, plain or gzipped, from front to back. `file` must outlive it. Throws
/// InputError for a file that is not whole.
class IdxReader {
 public:
  /// Reads the header, and checks it against the file's size.
  explicit IdxReader(const DataFile& file);

  const IdxHeader& header() const { return header_; }
  bool is_compressed() const { return is_gzipped_; }

  /// Fills `bytes` with what comes next of the records. With the last, it checks the file's end.
  void read(std::span<std::byte> bytes);

 private:
  void read_header();
  void check_size() const;
  [[noreturn]] void refuse_as_truncated(std::uint64_t length) const;
  [[noreturn]] void refuse_as_too_long() const;

  const DataFile& file_;
  bool is_gzipped_;
  ByteStream stream_;
  IdxHeader header_;
};

}  // namespace holdfast
