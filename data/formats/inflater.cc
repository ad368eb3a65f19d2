#include "data/formats/inflater.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>

#include "data/limits.h"

namespace holdfast {
namespace {

/// ISA-L 2.30 loses its place in a header that is cut by the end of the buffer.
constexpr std::size_t kHeaderBytes = 72 << 10;
/// Codecs count in 32 bits, and the limit on inflation should be checked now and then.
constexpr std::size_t kMaxOutputBytes = 64 << 20;

}  // namespace

Inflater::Inflater(const DataFile& file, const StreamOptions& part) : file_(file), part_(part) {
  if (part.compression == Compression::zip) {
    member_ = data_member(file);
    part_.begin = member_->offset;
    part_.end = member_->offset + member_->stored_bytes;
    decompressor_ = member_->is_deflated ? make_decompressor(Compression::deflate)
                                         : make_copier(member_->bytes);
  } else {
    decompressor_ = make_decompressor(part.compression);
  }
  buffer_.resize(std::min(std::max(part_.read_bytes, 2 * kHeaderBytes), part_.end - part_.begin));
  offset_ = part_.begin;
}

std::size_t Inflater::read(std::span<std::byte> bytes) {
  std::size_t made = 0;
  while (made == 0 && fault_.empty()) {
    if (is_after_member_ && !start_next_member()) break;
    made = inflate(bytes.first(std::min(bytes.size(), kMaxOutputBytes)));
  }
  if (made == 0 && !fault_.empty()) file_.refuse(fault_);
  return made;
}

std::size_t Inflater::inflate(std::span<std::byte> bytes) {
  if (input_.empty()) refill();
  const bool had_input = !input_.empty();
  std::span<std::byte> room = bytes;
  Decompressor::Status status = decompressor_->run(input_, room);
  const std::size_t made = bytes.size() - room.size();
  inflated_ += made;
  is_after_member_ = status == Decompressor::Status::end;
  if (member_) {
    crc_ = crc32_gzip_refl(crc_, reinterpret_cast<const unsigned char*>(bytes.data()), made);
    if (is_after_member_ && crc_ != member_->crc) status = Decompressor::Status::wrong_checksum;
  }

  if (status == Decompressor::Status::more ? made == 0 && !had_input
                                           : status != Decompressor::Status::end) {
    fault_ = fault_of(status);
  } else if (inflated_ > kFreelyInflatedBytes &&
             inflated_ / kMaxInflation > offset_ - input_.size() - part_.begin) {
    fault_ = fmt::format("inflates to more than {} times its size. If that is right, unpack it",
                         kMaxInflation);
  }
  return made;
}

/// For the status with which the codec has stopped short of an end.
std::string Inflater::fault_of(Decompressor::Status status) const {
  const std::string_view kind = name_of(part_.compression);
  switch (status) {
    case Decompressor::Status::more:
      return fmt::format("is truncated: it ends in the middle of its {} data", kind);
    case Decompressor::Status::wrong_checksum:
      return fmt::format("is corrupt: its {} checksum is wrong", kind);
    case Decompressor::Status::too_much_memory:
      return fmt::format("has {} data with a window of over {} MiB: unpack it", kind,
                         kMaxWindowBytes >> 20);
    default:
      return fmt::format("is corrupt: its {} data cannot be inflated", kind);
  }
}

/// Moves the unused input to the front of the buffer, and fills the rest.
void Inflater::refill() {
  offset_ -= input_.size();
  input_ = std::span(buffer_).first(std::min(buffer_.size(), part_.end - offset_));
  if (!input_.empty()) file_.read(offset_, input_);
  offset_ += input_.size();
}

bool Inflater::start_next_member() {
  const Compression kind = part_.compression;
  if (kind == Compression::zlib || kind == Compression::deflate || member_) return false;
  while (true) {
    if (input_.size() < kHeaderBytes && offset_ < part_.end) refill();
    if (input_.empty()) return false;
    if (input_.front() != std::byte{0}) break;
    // Tapes and some archivers pad with zeros.
    input_ = input_.subspan(1);
  }
  if (compression_by_signature({reinterpret_cast<char*>(input_.data()), input_.size()}) != kind) {
    fault_ = fmt::format("is corrupt: other bytes follow its {} data", name_of(kind));
    return false;
  }
  decompressor_->restart();
  return true;
}

}  // namespace holdfast
