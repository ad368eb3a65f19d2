#include "tests/formats/packing.h"

#include <bzlib.h>
#include <lzma.h>
#include <zstd.h>

#include <memory>

#include "core/base/error.h"
#include "tests/formats/samples.h"
#include "tests/support/idx.h"

namespace holdfast {

std::string packed(Compression compression, std::string_view bytes) {
  if (compression == Compression::gzip) return gzipped(std::string(bytes));
  if (compression == Compression::zip) {
    return zip_bytes({{"data", std::string(bytes)}}, {.is_deflated = true});
  }
  std::string file(bytes.size() + (bytes.size() / 50) + 1024, '\0');
  std::size_t size = 0;
  if (compression == Compression::zstd) {
    const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                          ZSTD_freeCCtx);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    size = ZSTD_compress2(context.get(), file.data(), file.size(), bytes.data(), bytes.size());
    expect(ZSTD_isError(size) == 0, "zstd has room");
  } else if (compression == Compression::bzip2) {
    auto room = static_cast<unsigned>(file.size());
    std::string input(bytes);
    expect(BZ2_bzBuffToBuffCompress(file.data(), &room, input.data(),
                                    static_cast<unsigned>(input.size()), 1, 0, 0) == BZ_OK,
           "bzip2 has room");
    size = room;
  } else {
    expect(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, nullptr,
                                   reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                   bytes.size(), reinterpret_cast<std::uint8_t*>(file.data()),
                                   &size, file.size()) == LZMA_OK,
           "xz has room");
  }
  file.resize(size);
  return file;
}

}  // namespace holdfast
