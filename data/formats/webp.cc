#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "core/base/error.h"
#include "data/formats/pixels.h"

namespace holdfast {
namespace {

Orientation orientation_of_webp(const WebPData& file) {
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&file),
                                                                        WebPDemuxDelete);
  if (!chunks) throw InputError("the WebP image is damaged or cut short");
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) == 0) return {};
  // The bytes are the file's own.
  const std::string_view bytes(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  return orientation_in(bytes);
}

}  // namespace

Pixels decode_webp(std::string_view bytes, ImagePart part) {
  const WebPData file{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures header{};
  if (WebPGetFeatures(file.bytes, file.size, &header) != VP8_STATUS_OK) {
    throw InputError("the WebP image is damaged or cut short");
  }
  if (header.has_animation != 0) throw InputError("the WebP image is an animation");
  Pixels pixels{.height = static_cast<std::size_t>(header.height),
                .width = static_cast<std::size_t>(header.width)};
  require_bearable_size(pixels.height, pixels.width);
  if (part == ImagePart::header) return pixels;

  pixels.orientation = orientation_of_webp(file);
  pixels.channels = header.has_alpha != 0 ? 4 : 3;
  pixels.samples.resize(pixels.height * pixels.row_bytes());
  const auto decode_into = header.has_alpha != 0 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode_into(file.bytes, file.size, pixels.samples.data(), pixels.samples.size(),
                  static_cast<int>(pixels.row_bytes())) == nullptr) {
    throw InputError("the WebP image cannot be decoded");
  }
  return pixels;
}

}  // namespace holdfast
