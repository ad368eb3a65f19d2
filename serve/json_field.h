#pragma once

#include <deque>
#include <span>
#include <string>

#include "core/job/job.h"
#include "data/record.h"
#include "serve/json_tree.h"

namespace holdfast {

/// Turns JSON values into fields, reading each as a table's cell of that spelling would be read.
class FieldMaker {
 public:
  /// `missing` are the texts that stand for no value, and must outlive this.
  explicit FieldMaker(std::span<const std::string> missing) : missing_(missing) {}

  /// The texts of the fields made so far are no longer needed.
  void forget() { texts_.clear(); }

  // `field` must be clear. `make` and `make_image` throw InputError, whose message follows the
  // key's name.

  /// None of `values` is a list. An object is {"b64": BYTES}, or {"INDEX": NUMBER, ...} as in
  /// LibSVM.
  void make(std::span<const JsonValue* const> values, Key::Use use, Field& field);
  /// `value` is a file in base64, or lists of pixels.
  void make_image(const JsonValue& value, const ImageFeature& image, Field& field);

 private:
  bool is_missing(const JsonValue& value) const;
  float number_of(const JsonValue& value) const;
  std::string_view text_of(const JsonValue& value, Key::Use use);
  void make_sparse(const JsonValue& object, Field& field) const;
  std::string png_of(const JsonValue& lists, const ImageFeature& image) const;

  std::span<const std::string> missing_;
  std::deque<std::string> texts_;
};

}  // namespace holdfast
