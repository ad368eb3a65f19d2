#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace holdfast {

/// The distinct texts that a column's codes stand for.
class TextDictionary {
 public:
  virtual ~TextDictionary() = default;

  virtual std::size_t size() const = 0;
  virtual std::string_view at(std::size_t code) const = 0;
};

/// Some rows of a column whose values have a type, in memory that is someone else's: a batch of a
/// Parquet or Arrow file, a column of Python's, or predictions.
struct ColumnView {
  /// A flag is a byte. `bytes`, which need not be UTF-8, and the digits of a `decimal` are laid out
  /// as texts are.
  enum class Type : std::uint8_t {
    float32,
    float64,
    int64,
    uint64,
    flag,
    text,
    bytes,
    time,
    decimal
  };

  Type type = Type::text;
  /// The letters of texts, or the int64 ticks of local times since 1970.
  const void* values = nullptr;
  /// For each value, 1 if it is missing; null if none is. NaN and an empty text are missing too.
  const std::uint8_t* is_missing = nullptr;
  const std::int64_t* text_begins = nullptr;
  const std::int64_t* text_ends = nullptr;
  /// If it is set, the values of texts are int32 codes into it, and 0 where they are missing.
  const TextDictionary* dictionary = nullptr;
  std::int64_t ticks_per_second = 1;
  /// In seconds; null for times without a zone.
  const std::int64_t* utc_offsets = nullptr;
  /// Where each row's values begin, and the last one's end. Null if each row has one value.
  const std::int64_t* list_offsets = nullptr;
  /// For each row of nested lists, the length of its innermost ones, or kRagged. Otherwise null.
  const std::int64_t* innermost = nullptr;

  static constexpr std::int64_t kRagged = -1;

  bool has_texts() const {
    return type == Type::text || type == Type::bytes || type == Type::decimal;
  }
  /// Whether the value is marked as missing.
  bool lacks(std::size_t place) const { return is_missing != nullptr && is_missing[place] != 0; }
  template <class Number>
  Number at(std::size_t place) const {
    return static_cast<const Number*>(values)[place];
  }
  std::string_view text_at(std::size_t place) const {
    if (dictionary != nullptr) return dictionary->at(at<std::int32_t>(place));
    const char* const letters = static_cast<const char*>(values);
    return {letters + text_begins[place], letters + text_ends[place]};
  }
};

}  // namespace holdfast
