#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/base/shape.h"

// A .npy file is "\x93NUMPY", two bytes of version, the length of what follows, a Python dictionary
// with `descr`, `fortran_order` and `shape`, and then the elements.

namespace holdfast {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::size_t kMaxNpyHeaderBytes = 16 << 10;

struct NpyType {
  /// NumPy's letter: b(ool), i(nteger), u(nsigned), f(loat), S (bytes) or U(nicode).
  char kind = 'f';
  std::size_t bytes = 4;
  bool is_big_endian = false;

  bool is_text() const { return kind == 'S' || kind == 'U'; }
};

struct NpyHeader {
  NpyType type;
  bool is_fortran_order = false;
  /// With the number of records first. Empty for a lone value.
  Shape shape;
  /// Where the elements begin.
  std::uint64_t header_bytes = 0;
  std::uint64_t data_bytes = 0;
};

/// `head` is the first kMaxNpyHeaderBytes of the array's file, or all of it. Throws InputError with
/// a complaint that can follow the file's name.
NpyHeader parse_npy_header(std::string_view head);

/// "float32".
std::string to_string(const NpyType& type);

// Each converts as many elements as `values` has room for.

void convert_elements(const NpyType& type, std::string_view elements, std::span<float> values);
/// Not for floats of fewer than 64 bits.
void convert_elements(const NpyType& type, std::string_view elements, std::span<double> values);
/// Not for floats. Unsigned values above 2^63 wrap around, and so stay distinct.
void convert_elements(const NpyType& type, std::string_view elements,
                      std::span<std::int64_t> values);

/// One element of a text type, as UTF-8 and without its padding.
void append_element(const NpyType& type, std::string_view element, std::string& text);

}  // namespace holdfast
