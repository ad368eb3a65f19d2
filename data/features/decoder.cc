#include "data/features/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace holdfast {
namespace {

/// Division is correctly rounded, so every clone gives the same quotients. Clones are picked before
/// ThreadSanitizer has started, which would crash it.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
void divide_bytes(const std::byte* __restrict bytes, std::size_t count, float divisor,
                  float* __restrict quotients) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    quotients[i] = static_cast<float>(std::to_integer<int>(bytes[i])) / divisor;
  }
}

/// Axes of extent 1 do not change which element is where.
Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Decoder::Decoder(const DataFile& file, const IdxHeader& header, const FeatureSpec& feature)
    : file_(file), feature_(feature.name), type_(header.type), width_(element_count(header.shape)) {
  if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
    if (width_ != 1) {
      file.refuse(fmt::format(
          "has records of shape {}, but features.{} is a class: one number, of shape []",
          to_string(header.shape), feature.name));
    }
    class_count_ = classes->count;
    return;
  }

  const auto& number = std::get<NumberFeature>(feature.kind);
  if (squeezed(header.shape) != squeezed(number.shape)) {
    file.refuse(fmt::format("has records of shape {}, but features.{}.shape is {}",
                            to_string(header.shape), feature.name, to_string(number.shape)));
  }
  divisor_ = static_cast<float>(number.divide_by);
}

void Decoder::prepare(Column& column, std::size_t rows, std::size_t capacity) const {
  const std::size_t numbers = class_count_ > 0 ? 0 : width_;
  const std::size_t classes = class_count_ > 0 ? 1 : 0;
  column.numbers.reserve(capacity * numbers);
  column.numbers.resize(rows * numbers);
  column.classes.reserve(capacity * classes);
  column.classes.resize(rows * classes);
}

template <class Element>
std::optional<std::string> Decoder::decode_as(const std::byte* record, std::uint64_t number,
                                              Column& column, std::size_t row) const {
  if (class_count_ > 0) {
    const auto value = static_cast<double>(load_big_endian<Element>(record));
    if (value < 0 || value >= class_count_ || value != std::floor(value)) [[unlikely]] {
      return fmt::format(
          "{} has the class {} in record {} (counting from 0), but features.{}.count is {}, so "
          "classes are whole numbers from 0 to {}",
          file_.label(), value, number, feature_, class_count_, class_count_ - 1);
    }
    column.classes[row] = static_cast<std::int32_t>(value);
    return std::nullopt;
  }

  const std::size_t width = width_;
  float* const values = column.numbers.data() + (row * width);
  if constexpr (std::is_same_v<Element, std::uint8_t>) {
    divide_bytes(record, width, divisor_, values);
  } else {
    for (std::size_t i = 0; i < width; ++i) {
      const auto element = load_big_endian<Element>(record + (i * sizeof(Element)));
      values[i] = static_cast<float>(element) / divisor_;
      if (!std::isfinite(values[i])) [[unlikely]] {
        return fmt::format(
            "{} has {} in record {} (counting from 0), which does not give a finite 32-bit float",
            file_.label(), element, number);
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> Decoder::decode(const std::byte* record, std::uint64_t number,
                                           Column& column, std::size_t row) const {
  std::optional<std::string> damage;
  with_element_type(type_, [&]<class Element>(Element) {
    damage = decode_as<Element>(record, number, column, row);
  });
  return damage;
}

}  // namespace holdfast
