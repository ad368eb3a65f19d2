#include "data/formats/inflater.h"

#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>

#include "data/limits.h"

namespace holdfast {
namespace {

constexpr std::uint8_t kGzipMagic = 0x1F;
/// ISA-L 2.30 loses its place in a header that is cut by the end of the buffer.
constexpr std::size_t kHeaderBytes = 72 << 10;
/// ISA-L counts in 32 bits, and the limit on inflation should be checked now and then.
constexpr std::size_t kMaxOutputBytes = 64 << 20;

std::uint32_t wrapper_of(Compression compression) {
  if (compression == Compression::gzip) return ISAL_GZIP;
  return compression == Compression::zlib ? ISAL_ZLIB : ISAL_DEFLATE;
}

}  // namespace

Inflater::Inflater(const DataFile& file, const StreamOptions& part)
    : file_(file),
      part_(part),
      state_(std::make_unique<inflate_state>()),
      input_(std::min(std::max(part.read_bytes, 2 * kHeaderBytes), part.end - part.begin)),
      offset_(part.begin) {
  isal_inflate_init(state_.get());
  state_->crc_flag = wrapper_of(part.compression);
}

Inflater::~Inflater() = default;

std::size_t Inflater::read(std::span<std::byte> bytes) {
  std::size_t made = 0;
  while (made == 0 && fault_.empty()) {
    if (state_->block_state == ISAL_BLOCK_FINISH && !start_next_member()) break;
    made = inflate(bytes.first(std::min(bytes.size(), kMaxOutputBytes)));
  }
  if (made == 0 && !fault_.empty()) file_.refuse(fault_);
  return made;
}

std::size_t Inflater::inflate(std::span<std::byte> bytes) {
  if (state_->avail_in == 0) refill();
  const bool had_input = state_->avail_in > 0;
  state_->next_out = reinterpret_cast<std::uint8_t*>(bytes.data());
  state_->avail_out = static_cast<std::uint32_t>(bytes.size());
  const int status = isal_inflate(state_.get());
  const std::size_t made = bytes.size() - state_->avail_out;
  inflated_ += made;

  const char* const kind = part_.compression == Compression::gzip ? "gzip" : "compressed";
  if (status == ISAL_INCORRECT_CHECKSUM) {
    fault_ = fmt::format("is corrupt: its {} checksum is wrong", kind);
  } else if (status != ISAL_DECOMP_OK) {
    fault_ = fmt::format("is corrupt: its {} data cannot be inflated", kind);
    return 0;
  } else if (made == 0 && !had_input && state_->block_state != ISAL_BLOCK_FINISH) {
    fault_ = fmt::format("is truncated: it ends in the middle of its {} data", kind);
  } else if (inflated_ > kFreelyInflatedBytes &&
             inflated_ / kMaxInflation > offset_ - state_->avail_in - part_.begin) {
    fault_ = fmt::format("inflates to more than {} times its size. If that is right, unpack it",
                         kMaxInflation);
  }
  return made;
}

/// Moves the unused input to the front of the buffer, and fills the rest.
void Inflater::refill() {
  offset_ -= state_->avail_in;
  const auto chunk = std::span(input_).first(std::min(input_.size(), part_.end - offset_));
  if (!chunk.empty()) file_.read(offset_, chunk);
  offset_ += chunk.size();
  state_->next_in = reinterpret_cast<std::uint8_t*>(chunk.data());
  state_->avail_in = static_cast<std::uint32_t>(chunk.size());
}

bool Inflater::start_next_member() {
  if (part_.compression != Compression::gzip) return false;
  while (true) {
    if (state_->avail_in < kHeaderBytes && offset_ < part_.end) refill();
    if (state_->avail_in == 0) return false;
    if (*state_->next_in != 0) break;
    // Tapes and some archivers pad with zeros.
    ++state_->next_in;
    --state_->avail_in;
  }
  if (*state_->next_in != kGzipMagic) {
    fault_ = "is corrupt: other bytes follow its gzip data";
    return false;
  }
  isal_inflate_reset(state_.get());
  state_->crc_flag = ISAL_GZIP;
  return true;
}

}  // namespace holdfast
