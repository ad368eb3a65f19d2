#pragma once

#include <arrow/type.h>
#include <arrow/vendored/datetime.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "data/columns/column_file.h"
#include "data/columns/column_view.h"

namespace holdfast {

/// The type of the values themselves, under any dictionary or extension type.
const arrow::DataType& value_type_of(const arrow::DataType& type);
/// What values of such a type become; nothing if no feature takes them.
std::optional<ColumnView::Type> view_type_of(const arrow::DataType& type);

/// For a field of single values, which may lie within lists.
ColumnInfo describe_column(std::string name, const arrow::Field& field, bool has_lists);

/// Collects the values of one column, as Parquet or Arrow stores them, for a ColumnView. Decimals,
/// UUIDs and times of day become text, as in a CSV file. It keeps its memory from batch to batch.
///
/// Calls throw Error if the values outgrow `most_bytes`. For one thread at a time.
class ColumnBuilder {
 public:
  /// `type` must have a view type. `depth` says within how many lists its values lie.
  ColumnBuilder(const arrow::DataType& type, int depth, std::size_t most_bytes);

  void clear();
  ColumnView view() const;

  void add_missing();
  /// For flags, integers, dates, times and small decimals. An unsigned number comes as its bits.
  void add_integer(std::int64_t number) {
    if (is_plain_) {
      integers_.push_back(number);
      is_missing_.push_back(0);
    } else {
      add_special(number);
    }
  }
  void add_float(float number);
  void add_double(double number);
  /// For texts and bytes, and the types that Parquet stores as bytes, in its order.
  void add_bytes(std::string_view bytes) {
    if (is_plain_) {
      add_text(bytes);
    } else {
      add_special(bytes);
    }
  }
  void add_text(std::string_view text) {
    if (letters_.size() + text.size() > most_bytes_) refuse_size();
    letters_ += text;
    text_edges_.push_back(std::ssize(letters_));
    is_missing_.push_back(0);
  }

  /// Throws Error if it has too many values. Those in lists can take no room in a file.
  void check_size() const;

  /// Whether it keeps integers, or texts, as they come.
  bool is_plain() const { return is_plain_; }
  /// Adds a value for each of `levels` that is `present`, and a missing one for each other.
  /// Integers must be plain. There must be one readable value more than it takes. Returns how many
  /// it took.
  template <class Number>
  std::size_t add_numbers(const Number* numbers, std::span<const std::int16_t> levels,
                          std::int16_t present) {
    if constexpr (std::is_same_v<Number, float>) {
      return spread(numbers, levels, present, floats_);
    } else if constexpr (std::is_same_v<Number, double>) {
      return spread(numbers, levels, present, doubles_);
    } else {
      return spread(numbers, levels, present, integers_);
    }
  }
  /// Likewise for plain texts, which must be the first since `clear`. `dictionary` must outlive the
  /// view.
  std::size_t add_codes(const std::int32_t* codes, std::span<const std::int16_t> levels,
                        std::int16_t present, const TextDictionary& dictionary) {
    dictionary_ = &dictionary;
    return spread(codes, levels, present, codes_);
  }
  /// Replaces the codes with their texts, so that other texts may follow.
  void spell_codes();

  /// Ends one of the innermost lists, or a row that has no other.
  void end_list();
  /// For a column with lists.
  void end_row();

 private:
  /// Without branches, since gaps come at random.
  template <class In, class Out>
  std::size_t spread(const In* values, std::span<const std::int16_t> levels, std::int16_t present,
                     std::vector<Out>& to) {
    to.resize(to.size() + levels.size());
    is_missing_.resize(to.size());
    Out* __restrict const out = std::span(to).last(levels.size()).data();
    std::uint8_t* __restrict const lacks = std::span(is_missing_).last(levels.size()).data();
    std::size_t taken = 0;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const auto has = static_cast<std::uint8_t>(levels[i] == present);
      out[i] = std::is_integral_v<In> ? values[taken] * has : values[taken];
      lacks[i] = has ^ 1U;
      taken += has;
    }
    has_missing_ |= taken < levels.size();
    return taken;
  }

  void add_special(std::int64_t number);
  void add_special(std::string_view bytes);
  void add_time(std::int64_t ticks);
  [[noreturn]] void refuse_size() const;
  std::int64_t size() const { return std::ssize(is_missing_); }

  arrow::Type::type id_;
  ColumnView::Type type_;
  int depth_;
  std::size_t most_bytes_;
  bool is_uuid_;
  /// Whether integers or bytes are kept as they come.
  bool is_plain_;
  std::int32_t scale_ = 0;
  std::int64_t ticks_per_second_ = 1;
  /// Of times with a zone: its rules, or else its one offset.
  const arrow_vendored::date::time_zone* zone_ = nullptr;
  std::optional<std::int64_t> fixed_offset_;

  std::vector<std::uint8_t> is_missing_;
  bool has_missing_ = false;
  std::vector<std::uint8_t> flags_;
  std::vector<std::int64_t> integers_;
  std::vector<float> floats_;
  std::vector<double> doubles_;
  const TextDictionary* dictionary_ = nullptr;
  std::vector<std::int32_t> codes_;
  std::string letters_;
  std::vector<std::int64_t> text_edges_;
  std::vector<std::int64_t> utc_offsets_;
  std::vector<std::int64_t> list_offsets_;
  std::vector<std::int64_t> innermost_;
  /// Of the row that is being added: where its last list began, and the length of those before.
  std::int64_t list_begin_ = 0;
  std::optional<std::int64_t> list_length_;
};

}  // namespace holdfast
