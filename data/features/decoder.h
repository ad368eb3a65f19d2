#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/job/job.h"
#include "data/batch.h"
#include "data/data_file.h"
#include "data/formats/idx.h"

namespace holdfast {

/// Turns the records of an IDX file into one feature's values. `file` must outlive it.
class Decoder {
 public:
  /// Throws InputError if the records have another shape than the feature.
  Decoder(const DataFile& file, const IdxHeader& header, const FeatureSpec& feature);

  /// Sizes `column` for `rows` examples, with room for `capacity`.
  void prepare(Column& column, std::size_t rows, std::size_t capacity) const;
  /// Writes one row of a prepared column. Returns what is wrong, naming the file and record
  /// `number`, for a class that is out of range or a number that is not finite.
  [[nodiscard]] std::optional<std::string> decode(const std::byte* record, std::uint64_t number,
                                                  Column& column, std::size_t row) const;
  /// Whether there is any record that `decode` would refuse.
  bool can_refuse() const { return class_count_ > 0 || element_bytes(type_) > 1; }

 private:
  template <class Element>
  std::optional<std::string> decode_as(const std::byte* record, std::uint64_t number,
                                       Column& column, std::size_t row) const;

  const DataFile& file_;
  std::string feature_;
  IdxType type_;
  std::size_t width_;
  /// 0 for a number feature.
  std::uint32_t class_count_ = 0;
  float divisor_ = 1;
};

}  // namespace holdfast
