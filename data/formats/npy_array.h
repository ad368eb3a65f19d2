#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "data/formats/format.h"
#include "data/formats/npy_header.h"

namespace holdfast {

/// Where a .npy array lies: in a file of its own, or in a .npz file.
struct NpyPlace {
  StreamOptions stream;
  /// A member's name, size and checksum.
  std::string name;
  std::optional<std::uint64_t> bytes;
  std::optional<std::uint32_t> crc;
};

/// An array whose first axis counts records. `file` must outlive it.
class NpyArray {
 public:
  /// Reads and checks the header. Throws InputError.
  NpyArray(const DataFile& file, NpyPlace place);

  const NpyHeader& header() const { return header_; }
  bool is_compressed() const { return place_.stream.compression != Compression::none; }
  /// The number of records. A lone value counts as one.
  std::uint64_t records() const { return header_.shape.empty() ? 1 : header_.shape.front(); }
  Shape record_shape() const;

  /// Reads all of the array if it has a checksum, and throws InputError if that is wrong.
  void verify() const;

  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  friend class NpyRows;

  const DataFile& file_;
  NpyPlace place_;
  NpyHeader header_;
};

/// Reads some of an array's records in turn. `array` must outlive it.
class NpyRows {
 public:
  NpyRows(const NpyArray& array, std::uint64_t begin, std::uint64_t end);

  /// The next record's elements in C order, until the next call. Throws InputError.
  std::string_view next();

 private:
  std::string_view take(std::size_t count);
  void check_end();
  std::string_view next_of_fortran();
  void load_columns();

  const NpyArray& array_;
  std::uint64_t row_;
  std::uint64_t end_;
  std::size_t record_bytes_;
  ByteStream stream_;
  /// The checksum of all that was read, if reading began at the array's start.
  std::optional<std::uint32_t> crc_;
  std::string record_;

  // In Fortran order each element of a record lies in a column of its own. `columns_` holds the
  // part of each for `loaded_rows_` rows from `first_loaded_row_` on.
  std::string columns_;
  std::uint64_t first_loaded_row_ = 0;
  std::uint64_t loaded_rows_ = 0;
};

}  // namespace holdfast
