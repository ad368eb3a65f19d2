#include "data/formats/decompressor.h"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "core/base/error.h"
#include "data/limits.h"

namespace holdfast {
namespace {

class DeflateDecompressor final : public Decompressor {
 public:
  explicit DeflateDecompressor(std::uint32_t wrapper) : wrapper_(wrapper) {
    isal_inflate_init(&state_);
    state_.crc_flag = wrapper_;
  }

  Status run(std::span<std::byte>& input, std::span<std::byte>& output) override {
    state_.next_in = reinterpret_cast<std::uint8_t*>(input.data());
    state_.avail_in = static_cast<std::uint32_t>(input.size());
    state_.next_out = reinterpret_cast<std::uint8_t*>(output.data());
    state_.avail_out = static_cast<std::uint32_t>(output.size());
    const int status = isal_inflate(&state_);
    if (status != ISAL_DECOMP_OK && status != ISAL_INCORRECT_CHECKSUM) return Status::corrupt;
    input = {reinterpret_cast<std::byte*>(state_.next_in), state_.avail_in};
    output = output.last(state_.avail_out);
    if (status == ISAL_INCORRECT_CHECKSUM) return Status::wrong_checksum;
    return state_.block_state == ISAL_BLOCK_FINISH ? Status::end : Status::more;
  }
  void restart() override {
    isal_inflate_reset(&state_);
    state_.crc_flag = wrapper_;
  }

 private:
  std::uint32_t wrapper_;
  inflate_state state_{};
};

class ZstdDecompressor final : public Decompressor {
 public:
  ZstdDecompressor() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, std::countr_zero(kMaxWindowBytes));
  }

  Status run(std::span<std::byte>& input, std::span<std::byte>& output) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
    input = input.subspan(in.pos);
    output = output.subspan(out.pos);
    switch (ZSTD_getErrorCode(result)) {
      case ZSTD_error_no_error:
        return result == 0 ? Status::end : Status::more;
      case ZSTD_error_checksum_wrong:
        return Status::wrong_checksum;
      case ZSTD_error_frameParameter_windowTooLarge:
        return Status::too_much_memory;
      case ZSTD_error_memory_allocation:
        throw std::bad_alloc();
      default:
        return Status::corrupt;
    }
  }
  void restart() override { ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only); }

 private:
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx};
};

class Bzip2Decompressor final : public Decompressor {
 public:
  Bzip2Decompressor() { restart(); }
  ~Bzip2Decompressor() override { BZ2_bzDecompressEnd(&stream_); }

  Status run(std::span<std::byte>& input, std::span<std::byte>& output) override {
    stream_.next_in = reinterpret_cast<char*>(input.data());
    stream_.avail_in = static_cast<unsigned>(input.size());
    stream_.next_out = reinterpret_cast<char*>(output.data());
    stream_.avail_out = static_cast<unsigned>(output.size());
    const int status = BZ2_bzDecompress(&stream_);
    if (status == BZ_MEM_ERROR) throw std::bad_alloc();
    if (status != BZ_OK && status != BZ_STREAM_END) return Status::corrupt;
    input = input.last(stream_.avail_in);
    output = output.last(stream_.avail_out);
    return status == BZ_OK ? Status::more : Status::end;
  }
  void restart() override {
    BZ2_bzDecompressEnd(&stream_);
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }

 private:
  bz_stream stream_{};
};

class XzDecompressor final : public Decompressor {
 public:
  XzDecompressor() { restart(); }
  ~XzDecompressor() override { lzma_end(&stream_); }

  Status run(std::span<std::byte>& input, std::span<std::byte>& output) override {
    stream_.next_in = reinterpret_cast<std::uint8_t*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<std::uint8_t*>(output.data());
    stream_.avail_out = output.size();
    const lzma_ret status = lzma_code(&stream_, LZMA_RUN);
    input = input.last(stream_.avail_in);
    output = output.last(stream_.avail_out);
    switch (status) {
      case LZMA_OK:
      case LZMA_BUF_ERROR:
        return Status::more;
      case LZMA_STREAM_END:
        return Status::end;
      case LZMA_MEMLIMIT_ERROR:
        return Status::too_much_memory;
      case LZMA_MEM_ERROR:
        throw std::bad_alloc();
      default:
        return Status::corrupt;
    }
  }
  void restart() override {
    constexpr std::uint64_t kStateBytes = 1 << 20;
    if (lzma_stream_decoder(&stream_, kMaxWindowBytes + kStateBytes, 0) != LZMA_OK) {
      throw std::bad_alloc();
    }
  }

 private:
  lzma_stream stream_{};
};

class Copier final : public Decompressor {
 public:
  explicit Copier(std::uint64_t bytes) : bytes_(bytes) {}

  Status run(std::span<std::byte>& input, std::span<std::byte>& output) override {
    const std::size_t count = std::min({input.size(), output.size(), bytes_ - copied_});
    std::ranges::copy(input.first(count), output.begin());
    input = input.subspan(count);
    output = output.subspan(count);
    copied_ += count;
    return copied_ == bytes_ ? Status::end : Status::more;
  }
  void restart() override { copied_ = 0; }

 private:
  std::uint64_t bytes_;
  std::uint64_t copied_ = 0;
};

}  // namespace

std::string_view name_of(Compression compression) {
  constexpr std::array kNames{"none", "gzip", "zlib", "deflate", "zstd", "bzip2", "xz", "ZIP"};
  return kNames.at(static_cast<std::size_t>(compression));
}

std::unique_ptr<Decompressor> make_decompressor(Compression compression) {
  switch (compression) {
    case Compression::gzip:
      return std::make_unique<DeflateDecompressor>(ISAL_GZIP);
    case Compression::zlib:
      return std::make_unique<DeflateDecompressor>(ISAL_ZLIB);
    case Compression::zstd:
      return std::make_unique<ZstdDecompressor>();
    case Compression::bzip2:
      return std::make_unique<Bzip2Decompressor>();
    case Compression::xz:
      return std::make_unique<XzDecompressor>();
    default:
      expect(compression == Compression::deflate, "a codec is for a kind of stream");
      return std::make_unique<DeflateDecompressor>(ISAL_DEFLATE);
  }
}

std::unique_ptr<Decompressor> make_copier(std::uint64_t bytes) {
  return std::make_unique<Copier>(bytes);
}

Compression compression_by_signature(std::string_view start) {
  const auto has = [&](std::size_t offset, std::string_view signature) {
    return start.substr(std::min(offset, start.size())).starts_with(signature);
  };
  if (has(0, "\x1F\x8B")) return Compression::gzip;
  if (has(0, "\3757zXZ")) return Compression::xz;
  // The second is that of a frame to be skipped, with which pzstd begins.
  if (has(0, "\x28\xB5\x2F\xFD") || (has(1, "\x2A\x4D\x18") && (start[0] & 0xF0) == 0x50)) {
    return Compression::zstd;
  }
  // Text can begin with "BZh", so the mark of a block or of the end must follow.
  if (has(0, "BZh") && (has(4, "1AY&SY") || has(4, "\x17\x72\x45\x38\x50\x90"))) {
    return Compression::bzip2;
  }
  return Compression::none;
}

}  // namespace holdfast
