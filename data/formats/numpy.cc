#include "data/formats/numpy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "core/base/text.h"
#include "data/formats/npy_array.h"
#include "data/formats/numbers.h"
#include "data/formats/registry.h"
#include "data/formats/zip.h"

namespace holdfast {
namespace {

constexpr std::string_view kNpyExtension = ".npy";

class ArraysReader final : public RecordReader {
 public:
  /// `arrays` has an entry for each key, which is null if there is none.
  ArraysReader(std::span<const NpyArray* const> arrays, std::span<const Key> keys,
               std::uint64_t begin, std::uint64_t end)
      : keys_(keys), next_row_(begin), end_(end) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (arrays[i] != nullptr && begin < end) columns_.emplace_back(i, *arrays[i], begin, end);
    }
  }

  Found next(Record& record) override {
    if (next_row_ == end_) return Found::end;
    ++next_row_;
    record.reset(keys_.size());
    for (Column& column : columns_) column.fill(keys_[column.key], record.fields[column.key]);
    return Found::record;
  }
  std::string place() const override { return fmt::format("row {}", next_row_ - 1); }
  std::string damage() const override { return {}; }

 private:
  struct Column {
    Column(std::size_t index, const NpyArray& array, std::uint64_t begin, std::uint64_t end)
        : key(index), type(array.header().type), rows(array, begin, end) {}

    void fill(const Key& wanted, Field& field) {
      const Key::Use use = wanted.use;
      const std::string_view elements = rows.next();
      const std::size_t count = elements.size() / type.bytes;
      if (type.is_text()) {
        field.type = Field::Type::texts;
        texts.resize(count);
        for (std::size_t i = 0; i < count; ++i) {
          texts[i].clear();
          append_element(type, elements.substr(i * type.bytes, type.bytes), texts[i]);
          field.texts.push_back(texts[i]);
        }
      } else if (type.kind == 'b' && use == Key::Use::id && wanted.takes_doubles) {
        // A key with exact spelling takes no doubles, and has the ids 0 and 1 for flags.
        field.type = Field::Type::texts;
        for (const char flag : elements) field.texts.emplace_back(flag != 0 ? "true" : "false");
      } else if (wanted.takes_doubles &&
                 (type.kind == 'f' ? type.bytes > 4 : use == Key::Use::number && type.bytes > 2)) {
        field.type = Field::Type::doubles;
        field.doubles.resize(count);
        convert_elements(type, elements, field.doubles);
      } else if (type.kind == 'f' || use == Key::Use::number) {
        field.type = Field::Type::floats;
        field.floats.resize(count);
        convert_elements(type, elements, field.floats);
      } else {
        field.type = Field::Type::integers;
        field.integers.resize(count);
        convert_elements(type, elements, field.integers);
        if (use == Key::Use::id && type.kind == 'u') spell_if_wrapped(field);
      }
    }

    /// An id is made from a number's digits, so one that has wrapped around must get them back.
    void spell_if_wrapped(Field& field) {
      if (std::ranges::none_of(field.integers, [](std::int64_t value) { return value < 0; }))
        return;
      texts.clear();
      for (const std::int64_t value : field.integers) {
        texts.push_back(std::to_string(static_cast<std::uint64_t>(value)));
      }
      field.clear();
      field.type = Field::Type::texts;
      field.texts.assign(texts.begin(), texts.end());
    }

    std::size_t key;
    NpyType type;
    NpyRows rows;
    std::vector<std::string> texts;
  };

  std::span<const Key> keys_;
  std::deque<Column> columns_;
  std::uint64_t next_row_;
  std::uint64_t end_;
};

class NpyFile final : public RecordFile {
 public:
  NpyFile(const DataFile& file, Compression compression)
      : array_(file, {.stream = {.compression = compression},
                      .bytes = compression == Compression::none ? std::optional(file.size())
                                                                : std::nullopt}) {}

  std::string description() const override {
    return fmt::format("NumPy array of {} {}{}", to_string(array_.header().type),
                       to_string(array_.header().shape),
                       array_.is_compressed() ? " (compressed)" : "");
  }
  std::vector<std::string> keys() const override { return {"values"}; }
  bool has(const Key& /*key*/) const override { return true; }
  std::string origin_of(const Key& /*key*/) const override { return "values"; }
  std::optional<Shape> shape(const Key& /*key*/) const override { return array_.record_shape(); }
  std::optional<std::uint64_t> count() const override { return array_.records(); }
  std::string why_unsplittable() const override {
    return array_.is_compressed() ? "it is compressed" : "";
  }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<ArraysReader>(std::vector(keys.size(), &array_), keys,
                                          block.begin(array_.records()),
                                          block.end(array_.records()));
  }

 private:
  NpyArray array_;
};

/// The parts that one file may hold, in the order in which evaluation wants them.
constexpr std::array<std::string_view, 6> kParts{"eval",       "val",  "valid",
                                                 "validation", "test", "train"};

/// "x_train" and "train_x" are "x" of the part "train". "x" alone belongs to every part.
struct ArrayName {
  std::string key;
  std::string_view part;
};

ArrayName parse_name(std::string_view name) {
  for (const std::string_view part : kParts) {
    const std::size_t rest = name.size() - std::min(name.size(), part.size() + 1);
    if (rest == 0) continue;
    if (name.ends_with(part) && name[rest] == '_') return {std::string(name.substr(0, rest)), part};
    if (name.starts_with(part) && name[part.size()] == '_') {
      return {std::string(name.substr(part.size() + 1)), part};
    }
  }
  return {std::string(name), {}};
}

std::vector<NpyPlace> list_arrays(const DataFile& file) {
  std::vector<NpyPlace> places;
  for (const ZipMember& member : read_zip_directory(file)) {
    if (!member.name.ends_with(kNpyExtension)) continue;
    places.push_back(
        {.stream = {.compression = member.is_deflated ? Compression::deflate : Compression::none,
                    .begin = member.offset,
                    .end = member.offset + member.stored_bytes},
         .name = member.name.substr(0, member.name.size() - kNpyExtension.size()),
         .bytes = member.bytes,
         .crc = member.crc});
  }
  if (places.empty()) file.refuse("is a ZIP file with no NumPy array in it: unpack it");
  return places;
}

bool is_for_training(const DataFile& file) {
  return file.key().empty() || file.key().starts_with("data.train");
}

std::string_view choose_part(const DataFile& file, std::span<const NpyPlace> places) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : kParts) {
    const auto is_of_part = [&](const NpyPlace& at) { return parse_name(at.name).part == part; };
    if (std::ranges::any_of(places, is_of_part)) parts.push_back(part);
  }
  if (parts.empty()) return {};
  return is_for_training(file) ? parts.back() : parts.front();
}

class NpzFile final : public RecordFile {
 public:
  NpzFile(const DataFile& file, const DataSpec& data) : file_(file), places_(list_arrays(file)) {
    open_part(choose_part(file, places_));
    is_wrong_part_ =
        part_ == "train" && !is_for_training(file) && !data.allow_leaks && unknown_part();
  }

  void select(std::string_view key) override {
    const auto named = std::ranges::find(places_, key, &NpyPlace::name);
    if (named == places_.end()) return;
    open_part(parse_name(key).part);
    // Arrays of a part with an unknown name, such as x_dev, may have another length.
    std::erase_if(arrays_, [&](const auto& entry) { return entry.first != parse_name(key).key; });
    is_wrong_part_ = false;
  }

  std::string description() const override {
    std::string text = fmt::format("NumPy archive{} of {}", is_compressed() ? " (compressed)" : "",
                                   fmt::join(used_, ", "));
    if (!unused_.empty()) text += fmt::format(" (and {})", fmt::join(unused_, ", "));
    return text;
  }
  std::vector<std::string> keys() const override {
    std::vector<std::string> names;
    names.reserve(arrays_.size());
    for (const auto& [name, array] : arrays_) names.push_back(name);
    return names;
  }
  bool has(const Key& key) const override { return find(key) != nullptr; }
  std::string origin_of(const Key& key) const override {
    const NpyArray* const array = find(key);
    for (const NpyPlace& place : places_) {
      const ArrayName name = parse_name(place.name);
      const bool is_used = name.part.empty() || name.part == part_;
      const auto open = arrays_.find(name.key);
      if (is_used && open != arrays_.end() && &open->second == array) return place.name;
    }
    return key.name;
  }
  bool has_parts() const override { return !part_.empty() || unknown_part(); }
  std::optional<Shape> shape(const Key& key) const override {
    const NpyArray* const array = find(key);
    return array != nullptr ? std::optional(array->record_shape()) : std::nullopt;
  }
  /// The largest array's number of records: a smaller one of another length is a side note, such as
  /// a list of class names.
  std::optional<std::uint64_t> count() const override { return largest().records(); }
  std::string why_unsplittable() const override {
    return is_compressed() ? "it is compressed" : "";
  }
  void verify(std::uint64_t most_bytes) const override {
    for (const auto& [name, array] : arrays_) {
      if (array.is_compressed() || array.header().data_bytes > most_bytes) continue;
      most_bytes -= array.header().data_bytes;
      array.verify();
    }
  }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    if (is_wrong_part_) {
      file_.refuse(
          fmt::format("has no part called eval, val, valid, validation or test, so its training "
                      "arrays would be read. Give a file for each feature, as in FILE:{}",
                      unknown_part().value()));
    }
    const std::uint64_t records = largest().records();
    std::vector<const NpyArray*> arrays;
    for (const Key& key : keys) {
      const NpyArray* const array = arrays.emplace_back(find(key));
      if (array != nullptr && array->records() != records) {
        array->refuse(fmt::format("has {}, while the largest has {}",
                                  counted(array->records(), "row"), with_commas(records)));
      }
    }
    return std::make_unique<ArraysReader>(arrays, keys, block.begin(records), block.end(records));
  }

 private:
  void open_part(std::string_view part) {
    part_ = part;
    arrays_.clear();
    used_.clear();
    unused_.clear();
    for (const NpyPlace& place : places_) {
      const ArrayName name = parse_name(place.name);
      const bool is_used = name.part.empty() || name.part == part_;
      if (is_used && !arrays_.try_emplace(name.key, file_, place).second) {
        file_.refuse(fmt::format("has two arrays for the key {}", quoted_excerpt(name.key)));
      }
      (is_used ? used_ : unused_).push_back(printable(place.name));
    }
  }

  /// An array such as "x_dev" beside "x_train" or "x", with other rows of the same shape.
  std::optional<std::string> unknown_part() const {
    for (const auto& [key, array] : arrays_) {
      for (const auto& [name, other] : arrays_) {
        if ((name.starts_with(key + "_") || name.ends_with("_" + key)) &&
            other.record_shape() == array.record_shape() &&
            (other.records() != array.records() || origin_of({.name = key}) != key)) {
          return name;
        }
      }
    }
    return std::nullopt;
  }

  const NpyArray* find(const Key& key) const {
    const ArrayName name = parse_name(key.name);
    const auto found = arrays_.find(!name.part.empty() && name.part == part_ ? name.key : key.name);
    return found == arrays_.end() ? nullptr : &found->second;
  }

  const NpyArray& largest() const {
    const auto bytes = [](const auto& entry) { return entry.second.header().data_bytes; };
    return std::ranges::max_element(arrays_, {}, bytes)->second;
  }

  bool is_compressed() const {
    return std::ranges::any_of(arrays_, [](auto& entry) { return entry.second.is_compressed(); });
  }

  const DataFile& file_;
  std::vector<NpyPlace> places_;
  std::string_view part_;
  /// It is not read for training, and that part is the only one with a known name.
  bool is_wrong_part_ = false;
  /// By key. There is at least one.
  std::map<std::string, NpyArray> arrays_;
  std::vector<std::string> used_;
  std::vector<std::string> unused_;
};

}  // namespace

bool is_numpy(const FileHead& head) {
  return head.bytes.starts_with(kNpyMagic) ||
         (head.bytes.starts_with(kZipMagic) && head.compression == Compression::none);
}

std::unique_ptr<RecordFile> open_numpy(const DataFile& file, const FileHead& head,
                                       const DataSpec& data) {
  if (head.bytes.starts_with(kZipMagic)) return std::make_unique<NpzFile>(file, data);
  return std::make_unique<NpyFile>(file, head.compression);
}

Format BuiltInFormats::numpy() {
  return {.name = "NumPy", .recognises = is_numpy, .open = open_numpy};
}

}  // namespace holdfast
