#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <arrow/util/future.h>

#include <exception>
#include <memory>
#include <string_view>

#include "core/base/error.h"
#include "data/columns/column_file.h"

namespace holdfast {

/// Throws Error, with Arrow's message, unless the status is OK.
void check(const arrow::Status& status);

template <class Value>
Value checked(arrow::Result<Value> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// A ColumnSource as Arrow reads it, and the bounded memory for what is decoded from it. For one
/// thread at a time. The source must outlive it, and it all that Arrow makes of it.
class SourceFile final : public arrow::io::RandomAccessFile {
 public:
  explicit SourceFile(const ColumnSource& source);

  arrow::MemoryPool* pool() { return &pool_; }

  /// Calls `decode`, which uses Arrow on this file. If that fails because the source did, it throws
  /// what the source threw, since a bucket's trouble is no fault of the file's. Otherwise it throws
  /// InputError, which says that `subject` cannot be read.
  template <class Decode>
  auto decoding(std::string_view subject, const Decode& decode) {
    try {
      return decode();
    } catch (const std::exception& error) {
      fail(subject, error);
    }
  }

  using RandomAccessFile::ReadAsync;
  using RandomAccessFile::ReadAt;
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> GetSize() override { return size_; }
  arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Seek(std::int64_t position) override;
  arrow::Result<std::int64_t> Read(std::int64_t bytes, void* out) override;
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t bytes) override;
  /// Reads at once: Arrow's own would start a pool of threads.
  arrow::Future<std::shared_ptr<arrow::Buffer>> ReadAsync(const arrow::io::IOContext& context,
                                                          std::int64_t position, std::int64_t bytes,
                                                          bool allow_short_read) override;

 private:
  [[noreturn]] void fail(std::string_view subject, const std::exception& error);
  std::int64_t available(std::int64_t bytes) const;

  const ColumnSource& source_;
  std::int64_t size_;
  std::int64_t position_ = 0;
  arrow::CappedMemoryPool pool_;
  std::exception_ptr failure_;
};

}  // namespace holdfast
