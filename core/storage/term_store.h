#pragma once

#include "core/base/error.h"
#include "core/base/ids.h"
#include "core/storage/store.h"
#include "core/storage/term.h"

namespace holdfast {

/// A later term has begun.
class Deposed : public Error {
 public:
  using Error::Error;
};

/// A Store as a leader uses it: each change throws Deposed once a later term has begun. One that
/// has passed its check may still land after that.
class TermStore final : public Store {
 public:
  /// In a bucket a check costs two requests, which a status or a page is not worth.
  enum class Checks : std::uint8_t { all, all_but_cached };

  /// `store` must outlive it.
  TermStore(Store& store, Term term, Incarnation holder, Checks checks = Checks::all)
      : store_(store), term_(term), holder_(holder), checks_(checks) {}

  void check_fence() const override;
  void write(std::string_view name, std::span<const Bytes> parts, Durability durability) override;
  std::unique_ptr<Upload> begin_write(std::string_view name) override;
  void append(std::string_view name, std::string_view lines) override;
  void remove(std::string_view name) override;

  std::string locate(std::string_view name) const override { return store_.locate(name); }
  void flush(Duration timeout) override { store_.flush(timeout); }
  std::optional<std::uint64_t> size(std::string_view name) const override {
    return store_.size(name);
  }
  std::optional<std::string> read_text(std::string_view name) const override {
    return store_.read_text(name);
  }
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const override {
    store_.read(name, offset, into);
  }
  std::unique_ptr<ReadableFile> open(std::string_view name) const override {
    return store_.open(name);
  }
  std::size_t seek_bytes() const override { return store_.seek_bytes(); }
  std::vector<std::string> list(std::string_view folder) const override {
    return store_.list(folder);
  }

 private:
  Store& store_;
  Term term_;
  Incarnation holder_;
  Checks checks_;
};

}  // namespace holdfast
