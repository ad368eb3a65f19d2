#include "data/formats/npy_array.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/numbers.h"
#include "data/limits.h"

namespace holdfast {
namespace {

constexpr std::size_t kPieceBytes = 256 << 10;
/// How much of an array in Fortran order is held at a time...
constexpr std::uint64_t kColumnsBytes = 16 << 20;
/// ...unless it is compressed, and so must be held whole.
constexpr std::uint64_t kMaxCompressedFortranBytes = 1 << 30;

constexpr std::size_t kVerifiedPieceBytes = 4 << 20;
constexpr std::string_view kWrongChecksum = "is corrupt: its checksum is wrong";

std::uint32_t extend_crc(std::uint32_t crc, std::string_view bytes) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::size_t record_bytes_of(const NpyArray& array) {
  return element_count(array.record_shape()) * array.header().type.bytes;
}

}  // namespace

NpyArray::NpyArray(const DataFile& file, NpyPlace place) : file_(file), place_(std::move(place)) {
  StreamOptions options = place_.stream;
  options.read_bytes = 0;
  ByteStream stream(file, options);
  const std::string_view head = stream.peek(kMaxNpyHeaderBytes);
  try {
    header_ = parse_npy_header(head);
  } catch (const InputError& error) {
    refuse(error.what());
  }
  const std::uint64_t wanted = header_.header_bytes + header_.data_bytes;
  if (place_.bytes && *place_.bytes != wanted) {
    refuse(fmt::format("is {}: its header calls for {}, and it has {}",
                       *place_.bytes < wanted ? "truncated" : "too long", counted(wanted, "byte"),
                       with_commas(*place_.bytes)));
  }
  if (record_bytes_of(*this) == 0) refuse("has records of no values");
  if (record_bytes_of(*this) > kMaxRecordBytes) {
    refuse(fmt::format("has records of {}, and the limit is {}. The first axis must count them",
                       counted(record_bytes_of(*this), "byte"), with_commas(kMaxRecordBytes)));
  }
  if (header_.is_fortran_order && is_compressed() &&
      header_.data_bytes > kMaxCompressedFortranBytes) {
    refuse("is compressed, in Fortran order and over 1 GiB: save numpy.ascontiguousarray of it");
  }
}

Shape NpyArray::record_shape() const {
  return {header_.shape.begin() + (header_.shape.empty() ? 0 : 1), header_.shape.end()};
}

void NpyArray::verify() const {
  if (!place_.crc) return;
  StreamOptions options = place_.stream;
  options.read_bytes = kVerifiedPieceBytes;
  ByteStream stream(file_, options);
  std::uint32_t crc = 0;
  for (std::string_view bytes; !(bytes = stream.peek(1)).empty(); stream.skip(bytes.size())) {
    crc = extend_crc(crc, bytes);
  }
  if (crc != place_.crc) refuse(kWrongChecksum);
}

void NpyArray::refuse(std::string_view complaint) const {
  if (place_.name.empty()) file_.refuse(complaint);
  file_.refuse(fmt::format("has an array {} that {}", quoted_excerpt(place_.name), complaint));
}

NpyRows::NpyRows(const NpyArray& array, std::uint64_t begin, std::uint64_t end)
    : array_(array),
      row_(begin),
      end_(end),
      record_bytes_(record_bytes_of(array)),
      stream_(array.file_, [&] {
        StreamOptions part = array.place_.stream;
        if (array.is_compressed()) return part;
        const std::uint64_t data = part.begin + array.header_.header_bytes;
        if (begin > 0) part.begin = data + (begin * record_bytes_);
        part.end = data + (end * record_bytes_);
        return part;
      }()) {
  expect(begin == 0 || !array.is_compressed(), "a compressed array is read from its start");
  if (begin > 0) return;
  if (array.place_.crc && end == array.records()) crc_ = 0;
  take(array.header_.header_bytes);
}

std::string_view NpyRows::next() {
  if (array_.header_.is_fortran_order) return next_of_fortran();
  const std::string_view record = take(record_bytes_);
  if (++row_ < array_.records()) return record;
  record_ = record;
  check_end();
  return record_;
}

std::string_view NpyRows::take(std::size_t count) {
  const std::string_view bytes = stream_.peek(count).substr(0, count);
  if (bytes.size() < count) array_.refuse(fmt::format("is truncated: it ends in row {}", row_));
  if (crc_) crc_ = extend_crc(*crc_, bytes);
  stream_.skip(count);
  return bytes;
}

void NpyRows::check_end() {
  if (!stream_.peek(1).empty()) array_.refuse("is too long: other bytes follow its last row");
  if (crc_ && crc_ != array_.place_.crc) array_.refuse(kWrongChecksum);
}

std::string_view NpyRows::next_of_fortran() {
  if (row_ >= first_loaded_row_ + loaded_rows_) load_columns();
  const std::size_t bytes = array_.header_.type.bytes;
  const std::span<const std::int64_t> shape = std::span(array_.header_.shape).subspan(1);
  const char* const row = &columns_[(row_++ - first_loaded_row_) * bytes];
  record_.resize(record_bytes_);
  for (std::size_t element = 0; element < record_bytes_ / bytes; ++element) {
    // The same indices, with the first one running fastest.
    std::size_t column = 0;
    std::size_t rest = element;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      column = (column * shape[axis]) + (rest % shape[axis]);
      rest /= shape[axis];
    }
    std::memcpy(&record_[element * bytes], row + (column * loaded_rows_ * bytes), bytes);
  }
  return record_;
}

void NpyRows::load_columns() {
  const NpyHeader& header = array_.header_;
  first_loaded_row_ = row_;
  loaded_rows_ = end_ - row_;
  if (!array_.is_compressed()) {
    loaded_rows_ = std::clamp<std::uint64_t>(kColumnsBytes / record_bytes_, 1, loaded_rows_);
  }
  if (loaded_rows_ == array_.records()) {
    while (columns_.size() < header.data_bytes) {
      columns_ += take(std::min<std::uint64_t>(header.data_bytes - columns_.size(), kPieceBytes));
    }
    check_end();
    return;
  }
  const std::size_t bytes = header.type.bytes;
  const std::uint64_t data = array_.place_.stream.begin + header.header_bytes;
  columns_.resize(loaded_rows_ * record_bytes_);
  for (std::size_t column = 0; column < record_bytes_ / bytes; ++column) {
    array_.file_.read(data + (((column * array_.records()) + row_) * bytes),
                      std::as_writable_bytes(std::span(columns_))
                          .subspan(column * loaded_rows_ * bytes, loaded_rows_ * bytes));
  }
}

}  // namespace holdfast
