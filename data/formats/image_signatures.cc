#include "data/formats/image_signatures.h"

#include <algorithm>
#include <array>

namespace holdfast {

const ImageFormat* image_format_of(std::string_view bytes) {
  using std::literals::operator""sv;
  struct Signature {
    /// A "?" stands for any byte.
    std::string_view start;
    ImageFormat format;
  };
  static constexpr auto kSignatures = std::to_array<Signature>({
      {"\xFF\xD8\xFF", {"JPEG", decode_jpeg}},
      {"\x89PNG\r\n\x1A\n", {"PNG", decode_png}},
      {"RIFF????WEBP", {"WebP", decode_webp}},
      {"BM?????????????\0\0\0"sv, {"BMP"}},
      {"GIF87a", {"GIF"}},
      {"GIF89a", {"GIF"}},
      {"II*\0"sv, {"TIFF"}},
      {"MM\0*"sv, {"TIFF"}},
      {"II+\0"sv, {"TIFF"}},
      {"MM\0+"sv, {"TIFF"}},
      {"\0\0\0?ftyphe"sv, {"HEIC"}},
      {"\0\0\0?ftypmif1"sv, {"HEIF"}},
      {"\0\0\0?ftypavi"sv, {"AVIF"}},
      {"\0\0\0\x0CjP  "sv, {"JPEG 2000"}},
      {"\0\0\0\x0CJXL "sv, {"JPEG XL"}},
  });
  const auto matches = [](char wanted, char given) { return wanted == '?' || wanted == given; };
  for (const auto& [start, format] : kSignatures) {
    if (std::ranges::equal(start, bytes.substr(0, start.size()), matches)) return &format;
  }
  return nullptr;
}

}  // namespace holdfast
