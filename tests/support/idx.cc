#include "tests/support/idx.h"

#include <zlib.h>

#include <bit>
#include <vector>

#include "core/base/error.h"
#include "core/base/random.h"
#include "tests/support/files.h"

namespace holdfast {
namespace {

void append_big_endian(std::string& bytes, std::uint64_t bits, std::size_t count) {
  while (count-- > 0) bytes += static_cast<char>(bits >> (8 * count));
}

std::size_t element_bytes(IdxType type) {
  if (type == IdxType::u8 || type == IdxType::i8) return 1;
  if (type == IdxType::i16) return 2;
  return type == IdxType::f64 ? 8 : 4;
}

std::uint64_t bits_of(double value, IdxType type) {
  if (type == IdxType::f64) return std::bit_cast<std::uint64_t>(value);
  if (type == IdxType::f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
}

void write_toy_split(const std::filesystem::path& folder, const std::string& split,
                     std::int64_t count) {
  RandomStream random(RandomKey(1).with(split));
  std::vector<double> pixels;
  std::vector<double> labels;
  for (std::int64_t example = 0; example < count; ++example) {
    const std::uint64_t label = random.below(4);
    labels.push_back(static_cast<double>(label));
    for (std::uint64_t pixel = 0; pixel < 64; ++pixel) {
      const std::uint64_t quarter = (pixel / 32 * 2) + (pixel % 8 / 4);
      pixels.push_back(static_cast<double>(random.below(156) + (quarter == label ? 100 : 0)));
    }
  }
  write_idx(folder / (split + "-images.idx"), IdxType::u8, {count, 8, 8}, pixels);
  write_idx(folder / (split + "-labels.idx"), IdxType::u8, {count}, labels);
}

}  // namespace

std::string idx_bytes(IdxType type, const Shape& shape, std::span<const double> values) {
  std::string bytes = {0, 0, static_cast<char>(type), static_cast<char>(shape.size())};
  for (const std::int64_t extent : shape) {
    append_big_endian(bytes, static_cast<std::uint64_t>(extent), 4);
  }
  const std::size_t size = element_bytes(type);
  for (const double value : values) append_big_endian(bytes, bits_of(value, type), size);
  return bytes;
}

std::string gzipped(std::string_view bytes) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  z_stream stream{};
  expect(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, MAX_MEM_LEVEL,
                      Z_DEFAULT_STRATEGY) == Z_OK,
         "zlib starts");
  std::string packed(deflateBound(&stream, bytes.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  expect(deflate(&stream, Z_FINISH) == Z_STREAM_END, "the output fits zlib's bound");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

void write_idx(const std::filesystem::path& path, IdxType type, const Shape& shape,
               std::span<const double> values, Compression compression) {
  const std::string bytes = idx_bytes(type, shape, values);
  write_file(path, compression == Compression::gzip ? gzipped(bytes) : bytes);
}

void write_toy_data(const std::filesystem::path& folder, std::size_t train_count,
                    std::size_t eval_count) {
  write_toy_split(folder, "train", static_cast<std::int64_t>(train_count));
  write_toy_split(folder, "eval", static_cast<std::int64_t>(eval_count));
}

}  // namespace holdfast
