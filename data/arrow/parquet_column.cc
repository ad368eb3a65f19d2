#include "data/arrow/parquet_column.h"

#include <parquet/column_page.h>
#include <parquet/column_reader.h>

#include <algorithm>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "data/arrow/column_builder.h"

namespace holdfast {
namespace {

/// Passes pages on, and notes whether the last holds codes into a dictionary.
class NotedPages final : public parquet::PageReader {
 public:
  NotedPages(std::unique_ptr<parquet::PageReader> pages, bool& has_codes)
      : pages_(std::move(pages)), has_codes_(has_codes) {}

  std::shared_ptr<parquet::Page> NextPage() override {
    std::shared_ptr<parquet::Page> page = pages_->NextPage();
    if (page && (page->type() == parquet::PageType::DATA_PAGE ||
                 page->type() == parquet::PageType::DATA_PAGE_V2)) {
      const parquet::Encoding::type encoding =
          std::static_pointer_cast<parquet::DataPage>(page)->encoding();
      has_codes_ = encoding == parquet::Encoding::RLE_DICTIONARY ||
                   encoding == parquet::Encoding::PLAIN_DICTIONARY;
    }
    return page;
  }
  void set_max_page_header_size(std::uint32_t size) override {
    pages_->set_max_page_header_size(size);
  }

 private:
  std::unique_ptr<parquet::PageReader> pages_;
  bool& has_codes_;
};

struct PageDictionary final : TextDictionary {
  std::size_t size() const override { return texts.size(); }
  std::string_view at(std::size_t code) const override { return std::string_view(texts[code]); }

  std::span<const parquet::ByteArray> texts;
};

/// Each place in a column has a definition level, which says how much of its path is not null, and
/// a repetition level, which says which of its lists goes on. A row begins at repetition level 0.
template <class Physical>
class TypedColumn final : public ParquetColumn {
 public:
  TypedColumn(std::unique_ptr<parquet::PageReader> pages, const parquet::ColumnDescriptor& column,
              const parquet::arrow::SchemaField& leaf, const ColumnReading& reading)
      : builder_(*leaf.field->type(), column.max_repetition_level(), reading.most_bytes),
        is_unsigned_(value_type_of(*leaf.field->type()).id() == arrow::Type::UINT32),
        length_(static_cast<std::size_t>(column.type_length())),
        value_level_(column.max_definition_level()),
        element_level_(leaf.level_info.repeated_ancestor_def_level),
        depth_(column.max_repetition_level()),
        unskipped_(reading.first_row),
        definitions_(reading.places),
        repetitions_(reading.places),
        values_(std::make_unique<Value[]>(reading.places + 1)) {  // NOLINT(*-avoid-c-arrays)

    // Without lists a page has a row for each place, and is skipped before it is decompressed.
    if (depth_ == 0) {
      pages->set_data_page_filter([this, is_skipping = true](const auto& page) mutable {
        is_skipping = is_skipping && page.num_values <= unskipped_;
        if (is_skipping) unskipped_ -= page.num_values;
        return is_skipping;
      });
    }
    reader_ =
        std::static_pointer_cast<parquet::TypedColumnReader<Physical>>(parquet::ColumnReader::Make(
            &column, std::make_unique<NotedPages>(std::move(pages), page_has_codes_),
            reading.pool));
    if (depth_ == 0 && reader_->HasNext()) unskipped_ -= reader_->Skip(unskipped_);
    for (; unskipped_ > 0; --unskipped_) TypedColumn::read(1);
  }

  ColumnView read(std::size_t rows) override {
    builder_.clear();
    if (depth_ == 0) {
      add_values(rows);
    } else {
      for (std::size_t row = 0; row < rows; ++row) add_row_of_lists();
    }
    return builder_.view();
  }

 private:
  using Value = typename Physical::c_type;

  /// False at the column's end. The values may point into the page, which lasts until the next
  /// call.
  bool has_place() {
    if (place_ < places_) return true;
    builder_.check_size();
    place_ = value_ = 0;
    if (read_codes()) return true;
    builder_.spell_codes();
    std::int64_t values = 0;
    places_ =
        static_cast<std::size_t>(reader_->ReadBatch(std::ssize(definitions_), definitions_.data(),
                                                    repetitions_.data(), values_.get(), &values));
    return places_ > 0;
  }

  /// Texts stay codes where they can, since an id is then hashed once for all its rows.
  bool read_codes() {
    codes_.clear();
    if constexpr (std::is_same_v<Value, parquet::ByteArray>) {
      if (depth_ > 0 || !builder_.is_plain() || !reader_->HasNext() || !page_has_codes_ ||
          has_read_texts_) {
        has_read_texts_ = true;
        return false;
      }
      codes_.resize(definitions_.size() + 1);
      std::int64_t count = 0;
      const Value* texts = nullptr;
      std::int32_t size = 0;
      places_ = static_cast<std::size_t>(
          reader_->ReadBatchWithDictionary(std::ssize(definitions_), definitions_.data(), nullptr,
                                           codes_.data(), &count, &texts, &size));
      dictionary_.texts = {texts, static_cast<std::size_t>(size)};
      std::uint32_t end = 0;
      for (const std::int32_t code : std::span(codes_).first(count))
        end = std::max(end, static_cast<std::uint32_t>(code));
      if (count > 0 && end >= dictionary_.size()) throw Error("a value is not in its dictionary");
      // An empty dictionary has no code for a missing value to hold.
      if (size == 0) codes_.clear();
      return places_ > 0;
    }
    return false;
  }

  void require_place() {
    if (!has_place()) throw Error("it has fewer rows than its row group");
  }

  void add_values(std::size_t rows) {
    while (rows > 0) {
      require_place();
      const std::size_t end = std::min(places_, place_ + rows);
      rows -= end - place_;
      add_places(end);
    }
  }

  void add_places(std::size_t end) {
    const auto levels = std::span(definitions_).first(end).subspan(place_);
    if (!codes_.empty()) {
      value_ += builder_.add_codes(&codes_[value_], levels, value_level_, dictionary_);
      place_ = end;
    }
    if constexpr (std::is_arithmetic_v<Value> && !std::is_same_v<Value, bool>) {
      if (std::is_floating_point_v<Value> || (builder_.is_plain() && !is_unsigned_)) {
        value_ += builder_.add_numbers(&values_[value_], levels, value_level_);
        place_ = end;
      }
    }
    for (; place_ < end; ++place_) add_place();
  }

  void add_row_of_lists() {
    require_place();
    while (true) {
      if (definitions_[place_] >= element_level_) add_place();
      ++place_;
      const int repetition = has_place() ? repetitions_[place_] : 0;
      if (repetition < depth_) builder_.end_list();
      if (repetition == 0) return builder_.end_row();
    }
  }

  void add_place() {
    if (definitions_[place_] == value_level_) {
      add(values_[value_++]);
    } else {
      builder_.add_missing();
    }
  }

  void add(bool flag) { builder_.add_integer(flag ? 1 : 0); }
  void add(std::int32_t number) {
    builder_.add_integer(is_unsigned_ ? std::int64_t{static_cast<std::uint32_t>(number)} : number);
  }
  void add(std::int64_t number) { builder_.add_integer(number); }
  void add(const parquet::Int96& time) { builder_.add_integer(Int96GetMicroSeconds(time)); }
  void add(float number) { builder_.add_float(number); }
  void add(double number) { builder_.add_double(number); }
  void add(const parquet::ByteArray& bytes) { builder_.add_bytes(std::string_view(bytes)); }
  void add(const parquet::FixedLenByteArray& bytes) {
    builder_.add_bytes({reinterpret_cast<const char*>(bytes.ptr), length_});
  }

  ColumnBuilder builder_;
  bool is_unsigned_;
  /// Of bytes that have a fixed length.
  std::size_t length_;
  /// The definition levels from which a place has a value, and is in an innermost list.
  std::int16_t value_level_;
  std::int16_t element_level_;
  int depth_;
  /// The rows before the first that are still to be passed.
  std::int64_t unskipped_;
  bool page_has_codes_ = false;
  std::shared_ptr<parquet::TypedColumnReader<Physical>> reader_;
  PageDictionary dictionary_;
  /// Codes cannot follow texts in a batch.
  bool has_read_texts_ = false;

  // The places that were last decoded, their values, and the next of each.
  std::vector<std::int16_t> definitions_;
  std::vector<std::int16_t> repetitions_;
  std::unique_ptr<Value[]> values_;  // NOLINT(*-avoid-c-arrays): a vector of bool has no array
  /// Unless it is empty, it stands for `values_`.
  std::vector<std::int32_t> codes_;
  std::size_t places_ = 0;
  std::size_t place_ = 0;
  std::size_t value_ = 0;
};

}  // namespace

std::unique_ptr<ParquetColumn> open_parquet_column(parquet::RowGroupReader& group,
                                                   const parquet::arrow::SchemaField& leaf,
                                                   const ColumnReading& reading) {
  const parquet::ColumnDescriptor& column = *group.metadata()->schema()->Column(leaf.column_index);
  const auto open = [&]<class Physical>(Physical /*tag*/) {
    return std::make_unique<TypedColumn<Physical>>(group.GetColumnPageReader(leaf.column_index),
                                                   column, leaf, reading);
  };
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return open(parquet::BooleanType());
    case parquet::Type::INT32:
      return open(parquet::Int32Type());
    case parquet::Type::INT64:
      return open(parquet::Int64Type());
    case parquet::Type::INT96:
      return open(parquet::Int96Type());
    case parquet::Type::FLOAT:
      return open(parquet::FloatType());
    case parquet::Type::DOUBLE:
      return open(parquet::DoubleType());
    case parquet::Type::BYTE_ARRAY:
      return open(parquet::ByteArrayType());
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return open(parquet::FLBAType());
    default:
      throw Error("its type is unknown");
  }
}

}  // namespace holdfast
