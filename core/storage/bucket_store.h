#pragma once

#include <map>
#include <memory>

#include "core/storage/cloud/bucket.h"
#include "core/storage/model_directory.h"
#include "core/storage/object_log.h"
#include "core/storage/write_behind.h"

namespace holdfast {

/// A model directory in a bucket. Appends and small `cached` writes return at once and go up in the
/// background, about once a second for each name; this object's own reads see them.
class BucketStore final : public ModelDirectory {
 public:
  enum class Use : std::uint8_t { files, leases };

  /// Makes no request. Throws InputError if a setting is wrong.
  BucketStore(BucketUrl url, CloudEnvironment environment, Use use = Use::files);
  BucketStore(const BucketStore&) = delete;
  BucketStore& operator=(const BucketStore&) = delete;
  BucketStore(BucketStore&&) = delete;
  BucketStore& operator=(BucketStore&&) = delete;
  /// Gives what is waiting a moment to go up.
  ~BucketStore() override;

  std::string locate(std::string_view name) const override;
  void write(std::string_view name, std::span<const Bytes> parts, Durability durability) override;
  std::unique_ptr<Upload> begin_write(std::string_view name) override;
  void append(std::string_view name, std::string_view lines) override;
  void flush(Duration timeout) override;
  std::optional<std::uint64_t> size(std::string_view name) const override;
  std::optional<std::string> read_text(std::string_view name) const override;
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const override;
  std::unique_ptr<ReadableFile> open(std::string_view name) const override;
  std::size_t seek_bytes() const override { return std::size_t{1} << 20U; }
  std::vector<std::string> list(std::string_view folder) const override;
  void remove(std::string_view name) override;

  void check_usable() const override;
  void check_present() const override {}
  bool create(std::string_view name, std::string_view text) override;
  void rewrite(std::string_view name, std::string_view text) override;
  Duration lease_length() const override { return lease_length_; }
  std::optional<Duration> age(std::string_view name) const override;
  std::string secret(std::string_view name) override;
  Log appender(std::string_view name) override;
  /// Unfinished uploads are invisible, and for the bucket's own rules to expire.
  void remove_leftovers() override {}

 private:
  std::string key_of(std::string_view name) const;
  /// The key of a name whose earlier writes have gone up.
  std::string settled_key(std::string_view name) const;
  void apply(const std::string& name, const WriteBehind::Change& change);

  BucketUrl url_;
  CloudEnvironment environment_;
  Duration lease_length_;
  std::unique_ptr<Bucket> bucket_;
  /// Used only on the thread of `behind_`.
  std::map<std::string, ObjectLog> logs_;
  mutable WriteBehind behind_;
};

}  // namespace holdfast
