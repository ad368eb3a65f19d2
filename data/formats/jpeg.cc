#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// libjpeg's headers need <cstdio> first, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/base/error.h"
#include "data/formats/pixels.h"

namespace holdfast {
namespace {

/// Encoders write about ten. Each costs a pass over the image, however few bytes it has.
constexpr int kMaxScans = 100;

/// Oddities of real cameras and editors, which cost no pixel. libjpeg's other warnings mean that it
/// is making pixels up.
bool is_harmless(int warning) {
  return warning == JWRN_EXTRANEOUS_DATA || warning == JWRN_JFIF_MAJOR ||
         warning == JWRN_ADOBE_XFORM || warning == JWRN_NOT_SEQUENTIAL;
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0 && !is_harmless(jpeg->err->msg_code)) give_up(jpeg);
    };
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxScans) give_up(jpeg);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  JpegDecoder(JpegDecoder&&) = delete;
  JpegDecoder& operator=(JpegDecoder&&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  void decode(std::string_view bytes, ImagePart part, Pixels& pixels) {
    // libjpeg fails by jumping here, so nothing below may own anything.
    if (setjmp(escape_) != 0) refuse();
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, find_exif);
    jpeg_read_header(&jpeg_, TRUE);
    pixels.height = jpeg_.image_height;
    pixels.width = jpeg_.image_width;
    require_bearable_size(pixels.height, pixels.width);
    if (part == ImagePart::header) return;
    if (jpeg_.out_color_space == JCS_UNKNOWN) {
      throw InputError("the JPEG image is neither grey, RGB nor CMYK");
    }
    pixels.orientation = orientation_in(exif_);
    jpeg_start_decompress(&jpeg_);
    pixels.channels = jpeg_.output_components;
    pixels.samples.resize(pixels.height * pixels.row_bytes());
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = &pixels.samples[jpeg_.output_scanline * pixels.row_bytes()];
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    if (jpeg_.out_color_space == JCS_CMYK) inks_to_rgb(pixels);
    jpeg_finish_decompress(&jpeg_);
  }

 private:
  [[noreturn]] static void give_up(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->escape_, 1);
  }

  /// Passes over an APP1 segment. Having libjpeg save them would take time by the square of their
  /// number.
  static boolean find_exif(j_decompress_ptr jpeg) {
    jpeg_source_mgr& source = *jpeg->src;
    if (source.bytes_in_buffer < 2) ERREXIT(jpeg, JWRN_JPEG_EOF);
    const int length = std::max((source.next_input_byte[0] * 256) + source.next_input_byte[1], 2);
    const std::string_view rest(reinterpret_cast<const char*>(source.next_input_byte),
                                source.bytes_in_buffer);
    const std::string_view segment = rest.substr(2, length - 2);
    std::string_view& exif = static_cast<JpegDecoder*>(jpeg->client_data)->exif_;
    if (exif.empty() && segment.starts_with(kExifHeader)) exif = segment;
    source.skip_input_data(jpeg, length);
    return TRUE;
  }

  [[noreturn]] void refuse() {
    if (jpeg_.input_scan_number > kMaxScans) {
      throw InputError(fmt::format("the JPEG image has more than {} scans", kMaxScans));
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) throw InputError("the JPEG image is cut short");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    throw InputError(fmt::format("the JPEG image cannot be decoded ({})", message.data()));
  }

  void inks_to_rgb(Pixels& pixels) const {
    // Adobe's files store what each ink leaves white.
    const auto white = [&](unsigned ink) { return jpeg_.saw_Adobe_marker ? ink : 255 - ink; };
    const std::size_t count = pixels.height * pixels.width;
    for (std::size_t i = 0; i < count; ++i) {
      const unsigned light = white(pixels.samples[(4 * i) + 3]);
      for (std::size_t c = 0; c < 3; ++c) {
        pixels.samples[(3 * i) + c] = ((white(pixels.samples[(4 * i) + c]) * light) + 127) / 255;
      }
    }
    pixels.channels = 3;
    pixels.samples.resize(3 * count);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::string_view exif_;
};

}  // namespace

Pixels decode_jpeg(std::string_view bytes, ImagePart part) {
  Pixels pixels;
  JpegDecoder().decode(bytes, part, pixels);
  return pixels;
}

}  // namespace holdfast
