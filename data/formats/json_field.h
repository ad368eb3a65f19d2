#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/job/data_spec.h"
#include "data/formats/json_tree.h"
#include "data/formats/missing.h"
#include "data/formats/text_numbers.h"
#include "data/record.h"

namespace holdfast {

/// Turns JSON values into fields, for files and for requests. A JSON number is a decimal, so as an
/// id or a class it is its digits, like a table's cell.
class FieldMaker {
 public:
  /// `spec` says what stands for no value. It must outlive this, and so must a file's `clues`.
  explicit FieldMaker(const TableSpec& spec, const TextClues* clues = nullptr)
      : spec_(spec), clues_(clues), markers_(spec.missing, spec.literal) {}

  /// Whether it is {"b64": BYTES}.
  static bool is_bytes(const JsonValue& value);
  /// Whether `value` is an object of keys, and not one of the values that are written as objects:
  /// bytes, or {"INDEX": NUMBER, ...} as in LibSVM.
  static bool is_group(const JsonValue& value);

  /// The texts of the fields made so far are no longer needed.
  void forget() { texts_.clear(); }

  // `field` must be clear. These throw InputError, whose message follows the key's name.

  /// A list of lists has a step for each.
  void make(const JsonValue& value, const Key& key, Field& field);
  /// None of `values` is a list, and `key` is not for an image.
  void make(std::span<const JsonValue* const> values, const Key& key, Field& field);
  /// `value` is a file in base64, or lists of pixels, which may be one flat list if the image's
  /// `shape` is known.
  void make_image(const JsonValue& value, const std::optional<Shape>& shape, Field& field);

 private:
  bool is_missing(const JsonValue& value) const;
  void check_steps(const JsonValue& steps, const Key& key) const;
  template <class Real = float>
  Real number_of(const JsonValue& value, const Key* key = nullptr) const;
  std::string_view text_of(const JsonValue& value, const Key& key);
  void make_sparse(const JsonValue& object, Field& field) const;
  std::string png_of(const JsonValue& lists, const std::optional<Shape>& own) const;

  const TableSpec& spec_;
  const TextClues* clues_;
  MissingMarkers markers_;
  std::deque<std::string> texts_;
  std::vector<const JsonValue*> leaves_;
};

}  // namespace holdfast
