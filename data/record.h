#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

class IdMaker;

/// A field that is wanted from every record.
struct Key {
  /// What it is wanted for. A format whose values have types gives them as they are. A table parses
  /// a cell for `number`, and otherwise gives its text, with accents composed for `category`. An
  /// image file has no names: it gives its bytes for `image`, its class for `category`
  /// and `id`, and its path for `text`.
  enum class Use : std::uint8_t { number, category, text, image, id };

  std::string name;
  Use use = Use::number;
  /// It is no mistake if a file lacks it.
  bool is_optional = false;
  /// A format may give unsigned bytes as they are, which saves widening them.
  bool takes_bytes = false;
  /// A format may give doubles, and does where floats would lose digits.
  bool takes_doubles = false;
  /// For a number with several axes: how long the innermost of nested lists must be. Otherwise 0.
  std::int64_t innermost = 0;
  /// If it is set, a format may give a lone value's id, and so hash a dictionary's texts only once.
  std::shared_ptr<const IdMaker> id_maker;

  bool operator==(const Key&) const = default;
};

/// One key's values in one record. Only the vector that `type` names holds any.
struct Field {
  /// `absent`: the record lacks the key, or its cell is empty or one of `data.missing`.
  /// `bytes`: each byte of the one text is a number from 0 to 255. Only for a key that
  /// `takes_bytes`.
  /// `doubles`: only for a key that `takes_doubles`.
  /// `id`: the vectors are empty. Only for a key with an `id_maker`.
  enum class Type : std::uint8_t { absent, floats, integers, texts, bytes, doubles, id };

  Type type = Type::absent;
  std::uint64_t id = 0;
  std::vector<float> floats;
  std::vector<std::int64_t> integers;
  std::vector<double> doubles;
  /// Text or raw bytes. They belong to the reader, and last until it is next called.
  std::vector<std::string_view> texts;

  /// For a sequence, how many values there are up to the end of each step. Otherwise empty.
  std::vector<std::uint32_t> step_ends;
  /// The floats are the elements at `indices`, and all others are zero.
  bool is_sparse = false;
  std::vector<std::uint64_t> indices;

  std::size_t size() const {
    return floats.size() + integers.size() + doubles.size() + texts.size();
  }

  /// Keeps the memory, so that reading allocates nothing once it has seen its largest record.
  void clear() {
    type = Type::absent;
    floats.clear();
    integers.clear();
    doubles.clear();
    texts.clear();
    step_ends.clear();
    is_sparse = false;
    indices.clear();
  }
};

/// A decoded record: a field for each key that its reader was given, in their order.
struct Record {
  std::vector<Field> fields;
  /// It is a row of a table with nothing in it, so a value that it lacks is no damage.
  bool is_blank = false;

  /// Leaves `keys` absent fields.
  void reset(std::size_t keys) {
    is_blank = false;
    fields.resize(keys);
    for (Field& field : fields) field.clear();
  }
};

}  // namespace holdfast
