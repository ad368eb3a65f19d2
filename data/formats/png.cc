#include <fmt/core.h>
#include <png.h>

#include <cstring>
#include <new>
#include <string>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/pixels.h"

namespace holdfast {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, ignore)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  PngDecoder(PngDecoder&&) = delete;
  PngDecoder& operator=(PngDecoder&&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(ImagePart part, Pixels& pixels) {
    if (info_ == nullptr) throw std::bad_alloc();
    // libpng fails by jumping here, so nothing below may own anything.
    if (setjmp(png_jmpbuf(png_)) != 0) throw InputError(complaint_);
    png_set_read_fn(png_, this, read);
    // Texts and colour profiles are of no use here, and may inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png_, info_);
    pixels.height = png_get_image_height(png_, info_);
    pixels.width = png_get_image_width(png_, info_);
    require_bearable_size(pixels.height, pixels.width);
    if (part == ImagePart::header) return;

    png_set_expand(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    pixels.channels = png_get_channels(png_, info_);
    pixels.sample_bytes = png_get_bit_depth(png_, info_) / 8;
    pixels.samples.resize(pixels.height * pixels.row_bytes());
    for (int pass = 0; pass < passes; ++pass) {
      for (std::size_t y = 0; y < pixels.height; ++y) {
        png_read_row(png_, &pixels.samples[y * pixels.row_bytes()], nullptr);
      }
    }
    png_read_end(png_, info_);
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_size, &exif);
    pixels.orientation = orientation_in({reinterpret_cast<const char*>(exif), exif_size});
  }

 private:
  static void ignore(png_structp /*png*/, png_const_charp /*warning*/) {}

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->complaint_ =
        fmt::format("the PNG image cannot be decoded ({})", printable(message));
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep into, std::size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.unread_.size()) {
      self.complaint_ = "the PNG image is cut short";
      png_longjmp(png, 1);
    }
    if (count > 0) std::memcpy(into, self.unread_.data(), count);
    self.unread_.remove_prefix(count);
  }

  std::string_view unread_;
  std::string complaint_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Pixels decode_png(std::string_view bytes, ImagePart part) {
  Pixels pixels;
  PngDecoder(bytes).decode(part, pixels);
  return pixels;
}

std::string encode_png(const Pixels& pixels) {
  expect(pixels.sample_bytes == 1, "only samples of one byte are written");
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(pixels.width),
                  .height = static_cast<png_uint_32>(pixels.height),
                  .format = (pixels.channels >= 3 ? PNG_FORMAT_FLAG_COLOR : 0U) |
                            (pixels.channels % 2 == 0 ? PNG_FORMAT_FLAG_ALPHA : 0U),
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.samples.data(), 0, nullptr) ==
      0) {
    throw Error(fmt::format("cannot make a PNG image: {}", std::data(image.message)));
  }
  file.resize(size);
  return file;
}

}  // namespace holdfast
