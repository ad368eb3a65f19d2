#include "serve/body_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/encoding.h"
#include "core/base/text.h"
#include "data/formats/decompressor.h"
#include "serve/errors.h"

namespace holdfast {
namespace {

class BytesInMemory final : public ReadableFile {
 public:
  explicit BytesInMemory(std::string_view text) : bytes_(std::as_bytes(std::span(text))) {}

  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    expect(offset <= size() && into.size() <= size() - offset, "a read lies within the body");
    std::ranges::copy(bytes_.subspan(offset, into.size()), into.begin());
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace

DataFile body_file(std::string_view body) {
  return {std::make_unique<BytesInMemory>(body), "", std::string(kBodyName)};
}

std::string inflate_body(std::string_view body, Compression compression, std::size_t most_bytes) {
  const DataFile file = body_file(body);
  ByteStream stream(file, {.compression = compression});
  std::string inflated;
  for (std::string_view part = stream.peek(1); !part.empty(); part = stream.peek(1)) {
    if (inflated.size() + part.size() > most_bytes) {
      throw too_large("the body inflates to more than " + counted(most_bytes, "byte"));
    }
    inflated += part;
    stream.skip(part.size());
  }
  return inflated;
}

std::string body_text(std::string_view body, std::string_view charset) {
  if (const Compression kind = compression_by_signature(body); kind != Compression::none) {
    throw InputError(fmt::format("{} is not text but {} data, and Content-Encoding does not say so",
                                 kBodyName, name_of(kind)));
  }
  return decode_text(body, charset, kBodyName,
                     "Name its encoding in Content-Type, as in text/csv; charset=windows-1252");
}

}  // namespace holdfast
