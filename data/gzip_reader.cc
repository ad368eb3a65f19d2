#include "data/gzip_reader.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>

namespace holdfast {
namespace {

constexpr std::array kMagic = {std::byte{0x1F}, std::byte{0x8B}};
constexpr std::size_t kInputBytes = 256 << 10;
/// ISA-L counts in 32 bits.
constexpr std::size_t kMaxOutputBytes = 1 << 30;

}  // namespace

bool is_gzipped(const DataFile& file) {
  std::array<std::byte, kMagic.size()> start{};
  if (file.size() >= start.size()) file.read(0, start);
  return start == kMagic;
}

GzipReader::GzipReader(const DataFile& file)
    : file_(file), state_(std::make_unique<inflate_state>()), input_(kInputBytes) {
  isal_inflate_init(state_.get());
  state_->crc_flag = ISAL_GZIP;
}

GzipReader::~GzipReader() = default;

std::size_t GzipReader::read(std::span<std::byte> bytes) {
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    if (state_->block_state == ISAL_BLOCK_FINISH && !start_next_member()) break;
    if (state_->avail_in == 0) refill();
    const bool had_input = state_->avail_in > 0;
    const std::size_t room = std::min(bytes.size() - filled, kMaxOutputBytes);
    state_->next_out = reinterpret_cast<std::uint8_t*>(&bytes[filled]);
    state_->avail_out = static_cast<std::uint32_t>(room);
    const int status = isal_inflate(state_.get());
    if (status == ISAL_INCORRECT_CHECKSUM) file_.refuse("is corrupt: its gzip checksum is wrong");
    if (status != ISAL_DECOMP_OK) file_.refuse("is corrupt: its gzip data cannot be inflated");
    const std::size_t made = room - state_->avail_out;
    if (made == 0 && !had_input && state_->block_state != ISAL_BLOCK_FINISH) {
      file_.refuse("is truncated: it ends in the middle of its gzip data");
    }
    filled += made;
  }
  return filled;
}

/// Moves the unused input to the front of the buffer, and fills the rest.
void GzipReader::refill() {
  offset_ -= state_->avail_in;
  const auto chunk = std::span(input_).first(std::min(input_.size(), file_.size() - offset_));
  file_.read(offset_, chunk);
  offset_ += chunk.size();
  state_->next_in = reinterpret_cast<std::uint8_t*>(chunk.data());
  state_->avail_in = static_cast<std::uint32_t>(chunk.size());
}

bool GzipReader::start_next_member() {
  while (true) {
    // ISA-L 2.30 loses its place in a header that is cut by the end of the buffer.
    if (state_->avail_in < kInputBytes / 2 && offset_ < file_.size()) refill();
    if (state_->avail_in == 0) return false;
    if (*state_->next_in != 0) break;
    // Tapes and some archivers pad with zeros.
    ++state_->next_in;
    --state_->avail_in;
  }
  if (std::byte{*state_->next_in} != kMagic[0]) {
    file_.refuse("is corrupt: other bytes follow its gzip data");
  }
  isal_inflate_reset(state_.get());
  state_->crc_flag = ISAL_GZIP;
  return true;
}

}  // namespace holdfast
