#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/base/shape.h"
#include "data/formats/byte_stream.h"

namespace holdfast {

enum class IdxType : std::uint8_t {
  u8 = 0x08,
  i8 = 0x09,
  i16 = 0x0B,
  i32 = 0x0C,
  f32 = 0x0D,
  f64 = 0x0E
};

/// The bytes of an IDX file. `shape` begins with the number of records, and is not checked against
/// `values`, so that a test can make a broken file.
std::string idx_bytes(IdxType type, const Shape& shape, std::span<const double> values);

/// One gzip member, made by zlib.
std::string gzipped(std::string_view bytes);

void write_idx(const std::filesystem::path& path, IdxType type, const Shape& shape,
               std::span<const double> values, Compression compression = Compression::none);

/// Writes train-images.idx, train-labels.idx, eval-images.idx and eval-labels.idx: 8x8 images of
/// bytes, in which the class (0 to 3) is the quarter that is brighter under the noise. A linear
/// model can get nearly all of them right. Equal arguments give equal files.
void write_toy_data(const std::filesystem::path& folder, std::size_t train_count,
                    std::size_t eval_count);

}  // namespace holdfast
