#include "data/arrow/source_file.h"

#include <arrow/buffer.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace holdfast {

void check(const arrow::Status& status) {
  if (!status.ok()) throw Error(status.message());
}

SourceFile::SourceFile(const ColumnSource& source)
    : source_(source),
      size_(static_cast<std::int64_t>(source.size)),
      pool_(arrow::system_memory_pool(), source.most_bytes) {}

arrow::Status SourceFile::Seek(std::int64_t position) {
  if (position < 0 || position > size_) return arrow::Status::Invalid("it points past its end");
  position_ = position;
  return arrow::Status::OK();
}

arrow::Result<std::int64_t> SourceFile::Read(std::int64_t bytes, void* out) {
  bytes = available(bytes);
  try {
    source_.read(position_, {static_cast<std::byte*>(out), static_cast<std::size_t>(bytes)});
  } catch (const std::exception& error) {
    failure_ = std::current_exception();
    return arrow::Status::IOError(error.what());
  }
  position_ += bytes;
  return bytes;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> SourceFile::Read(std::int64_t bytes) {
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                        arrow::AllocateBuffer(available(bytes), &pool_));
  ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
  return buffer;
}

arrow::Future<std::shared_ptr<arrow::Buffer>> SourceFile::ReadAsync(
    const arrow::io::IOContext& /*context*/, std::int64_t position, std::int64_t bytes,
    bool allow_short_read) {
  return ReadAt(position, bytes, allow_short_read);
}

void SourceFile::fail(std::string_view subject, const std::exception& error) {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  const std::string_view message = error.what();
  throw InputError(fmt::format("has {} that cannot be read: {}", subject,
                               message.substr(0, message.find('\n'))));
}

std::int64_t SourceFile::available(std::int64_t bytes) const {
  return std::clamp<std::int64_t>(bytes, 0, size_ - position_);
}

}  // namespace holdfast
