#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The bytes of small files, for tests and as seeds for fuzzing.

namespace holdfast {

template <class Element>
std::string bytes_of(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

/// `shape` is Python's: "(3, 2)".
std::string npy_bytes(std::string_view descr, std::string_view shape, std::string_view elements,
                      bool is_fortran_order = false);

struct ZipEntry {
  std::string name;
  std::string bytes;
};

struct ZipStyle {
  bool is_deflated = false;
  bool is_zip64 = false;
};

std::string zip_bytes(const std::vector<ZipEntry>& entries, ZipStyle style = {});

struct Picture {
  std::uint32_t height = 0;
  std::uint32_t width = 0;
  /// In PNG: grey, grey and alpha, RGB, RGBA. In JPEG 4 is Adobe's CMYK, in which 255 is no ink.
  int channels = 3;
  /// Packed rows, as in a PNG file.
  std::vector<std::uint8_t> samples;
  int bits = 8;
  /// RGB triples. If there are any, samples are indices.
  std::vector<std::uint8_t> palette;
  /// Or interlaced.
  bool is_progressive = false;
  /// None if it is empty.
  std::string exif;
};

Picture plain_picture(std::uint32_t height, std::uint32_t width,
                      const std::vector<std::uint8_t>& colour);
std::string png_bytes(const Picture& picture);
std::string jpeg_bytes(const Picture& picture);
/// Lossless, of RGB or RGBA.
std::string webp_bytes(const Picture& picture);
/// EXIF data with this orientation and nothing else.
std::string exif_bytes(int orientation, bool is_big_endian = false);

std::string utf16_bytes(std::u16string_view text, bool is_big_endian = false);

}  // namespace holdfast
