#include "tests/formats/samples.h"

#include <fmt/core.h>
#include <png.h>
#include <webp/encode.h>
#include <zlib.h>

#include <cstdio>
#include <cstdlib>

// It needs <cstdio> first.
#include <jpeglib.h>

#include "tests/support/idx.h"

namespace holdfast {
namespace {

std::string little(std::uint64_t number, std::size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

std::string deflated(std::string_view bytes) {
  constexpr std::size_t kHeaderBytes = 10;
  constexpr std::size_t kFooterBytes = 8;
  const std::string member = gzipped(bytes);
  return member.substr(kHeaderBytes, member.size() - kHeaderBytes - kFooterBytes);
}

std::vector<std::uint8_t*> rows_of(std::vector<std::uint8_t>& samples, std::size_t height) {
  std::vector<std::uint8_t*> rows;
  for (std::size_t y = 0; y < height; ++y) rows.push_back(&samples[y * samples.size() / height]);
  return rows;
}

}  // namespace

std::string npy_bytes(std::string_view descr, std::string_view shape, std::string_view elements,
                      bool is_fortran_order) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr,
                                   is_fortran_order ? "True" : "False", shape);
  while ((header.size() + 11) % 64 != 0) header += ' ';
  header += '\n';
  return "\x93NUMPY" + little(1, 2) + little(header.size(), 2) + header + std::string(elements);
}

std::string zip_bytes(const std::vector<ZipEntry>& entries, ZipStyle style) {
  const auto narrow = [&](std::uint64_t number) { return little(style.is_zip64 ? -1 : number, 4); };
  std::string file;
  std::string directory;
  for (const auto& [name, bytes] : entries) {
    const std::string stored = style.is_deflated ? deflated(bytes) : bytes;
    const std::string extra = !style.is_zip64
                                  ? ""
                                  : little(1, 2) + little(24, 2) + little(bytes.size(), 8) +
                                        little(stored.size(), 8) + little(file.size(), 8);
    const std::string common =
        little(45, 2) + little(0, 2) + little(style.is_deflated ? 8 : 0, 2) + little(0x210000, 4) +
        little(crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()), 4) +
        narrow(stored.size()) + narrow(bytes.size()) + little(name.size(), 2) +
        little(extra.size(), 2);
    directory += "PK\1\2" + little(45, 2) + common + std::string(10, '\0') + narrow(file.size()) +
                 name + extra;
    file += "PK\3\4" + common + name + extra + stored;
  }
  const std::size_t start = file.size();
  file += directory;
  if (style.is_zip64) {
    const std::size_t end = file.size();
    file += "PK\6\6" + little(44, 8) + little(45, 2) + little(45, 2) + little(0, 8) +
            little(entries.size(), 8) + little(entries.size(), 8) + little(directory.size(), 8) +
            little(start, 8);
    file += "PK\6\7" + little(0, 4) + little(end, 8) + little(1, 4);
  }
  return file + "PK\5\6" + little(0, 4) + little(entries.size(), 2) + little(entries.size(), 2) +
         narrow(directory.size()) + narrow(start) + little(0, 2);
}

Picture plain_picture(std::uint32_t height, std::uint32_t width,
                      const std::vector<std::uint8_t>& colour) {
  Picture picture{.height = height, .width = width, .channels = static_cast<int>(colour.size())};
  for (std::uint32_t i = 0; i < height * width; ++i) {
    picture.samples.insert(picture.samples.end(), colour.begin(), colour.end());
  }
  return picture;
}

std::string png_bytes(const Picture& picture) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto write = [](png_structp from, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(reinterpret_cast<char*>(bytes), count);
  };
  png_set_write_fn(png, &file, write, [](png_structp /*png*/) {});
  const int type = !picture.palette.empty()
                       ? PNG_COLOR_TYPE_PALETTE
                       : (picture.channels > 2 ? PNG_COLOR_MASK_COLOR : 0) |
                             (picture.channels % 2 == 0 ? PNG_COLOR_MASK_ALPHA : 0);
  png_set_IHDR(png, info, picture.width, picture.height, picture.bits, type,
               picture.is_progressive ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  if (!picture.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(picture.palette.data()),
                 static_cast<int>(picture.palette.size() / 3));
  }
  std::vector<std::uint8_t> samples = picture.samples;
  std::vector<png_byte> exif(picture.exif.begin(), picture.exif.end());
  if (!exif.empty()) png_set_eXIf_1(png, info, static_cast<png_uint_32>(exif.size()), exif.data());
  png_write_info(png, info);
  png_write_image(png, rows_of(samples, picture.height).data());
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string jpeg_bytes(const Picture& picture) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = picture.height;
  jpeg.image_width = picture.width;
  jpeg.input_components = picture.channels;
  jpeg.in_color_space = picture.channels == 1   ? JCS_GRAYSCALE
                        : picture.channels == 3 ? JCS_RGB
                                                : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (picture.is_progressive) jpeg_simple_progression(&jpeg);
  std::vector<std::uint8_t> samples = picture.samples;
  jpeg_start_compress(&jpeg, TRUE);
  if (!picture.exif.empty()) {
    for (const std::string& segment :
         {std::string("XMP"), std::string("Exif\0\0", 6) + picture.exif}) {
      jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(segment.data()),
                        static_cast<unsigned>(segment.size()));
    }
  }
  jpeg_write_scanlines(&jpeg, rows_of(samples, picture.height).data(), picture.height);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return file;
}

std::string webp_bytes(const Picture& picture) {
  constexpr std::size_t kHeaderBytes = 12;
  const auto chunk = [](const std::string& name, const std::string& bytes) {
    return name + little(bytes.size(), 4) + bytes + std::string(bytes.size() % 2, '\0');
  };
  const auto width = static_cast<int>(picture.width);
  const auto encode = picture.channels == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  std::uint8_t* bytes = nullptr;
  const std::size_t size = encode(picture.samples.data(), width, static_cast<int>(picture.height),
                                  width * picture.channels, &bytes);
  std::string file(reinterpret_cast<char*>(bytes), size);
  WebPFree(bytes);
  if (picture.exif.empty()) return file;
  constexpr std::uint64_t kHasExif = 8;
  const std::string canvas =
      little(kHasExif, 4) + little(picture.width - 1, 3) + little(picture.height - 1, 3);
  return chunk("RIFF", "WEBP" + chunk("VP8X", canvas) + file.substr(kHeaderBytes) +
                           chunk("EXIF", picture.exif));
}

std::string exif_bytes(int orientation, bool is_big_endian) {
  const auto number = [&](std::uint64_t value, std::size_t width) {
    const std::string bytes = little(value, width);
    return is_big_endian ? std::string(bytes.rbegin(), bytes.rend()) : bytes;
  };
  // A TIFF header, and a directory with one tag that holds one short.
  return (is_big_endian ? "MM" : "II") + number(42, 2) + number(8, 4) + number(1, 2) +
         number(0x112, 2) + number(3, 2) + number(1, 4) + number(orientation, 2) + number(0, 6);
}

std::string utf16_bytes(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += little(is_big_endian ? __builtin_bswap16(unit) : unit, 2);
  }
  return bytes;
}

}  // namespace holdfast
