#include "checkpoint/open_checkpoint.h"

#include <map>

#include "checkpoint/shard_file.h"

namespace holdfast {
namespace {

class BorrowedFile final : public ReadableFile {
 public:
  explicit BorrowedFile(const ReadableFile& file) : file_(file) {}

  std::uint64_t size() const override { return file_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    file_.read(offset, bytes);
  }
  std::uint64_t version() const override { return file_.version(); }

 private:
  const ReadableFile& file_;
};

class OpenCheckpoint final : public Store {
 public:
  OpenCheckpoint(const Store& store, const Manifest& manifest) : store_(store) {
    // The job prunes the shards first.
    for (const ShardFile& shard : manifest.shards)
      keep(checkpoint_file(manifest.progress.step, shard.name));
    for (const RowFileSet& layer : manifest.rows) {
      for (const RowFile& file : layer.files) keep(row_file_path(file.name));
    }
  }

  std::string locate(std::string_view name) const override { return store_.locate(name); }
  std::optional<std::uint64_t> size(std::string_view name) const override {
    const ReadableFile* file = find(name);
    return file != nullptr ? file->size() : store_.size(name);
  }
  std::optional<std::string> read_text(std::string_view name) const override {
    return store_.read_text(name);
  }
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const override {
    const ReadableFile* file = find(name);
    file != nullptr ? file->read(offset, into) : store_.read(name, offset, into);
  }
  std::unique_ptr<ReadableFile> open(std::string_view name) const override {
    const ReadableFile* file = find(name);
    return file != nullptr ? std::make_unique<BorrowedFile>(*file) : store_.open(name);
  }
  std::size_t seek_bytes() const override { return store_.seek_bytes(); }
  std::vector<std::string> list(std::string_view folder) const override {
    return store_.list(folder);
  }

  void write(std::string_view /*name*/, std::span<const Bytes> /*parts*/,
             Durability /*durability*/) override {
    refuse_change();
  }
  std::unique_ptr<Upload> begin_write(std::string_view /*name*/) override { refuse_change(); }
  void append(std::string_view /*name*/, std::string_view /*lines*/) override { refuse_change(); }
  void remove(std::string_view /*name*/) override { refuse_change(); }

 private:
  [[noreturn]] static void refuse_change() {
    abort_on_bug("an open checkpoint is only read", __FILE__, __LINE__);
  }

  void keep(const std::string& name) {
    try {
      files_[name] = store_.open(name);
    } catch (const Error&) {
      // A missing file is for `require_shards` to name.
      if (store_.size(name)) throw;
    }
  }

  const ReadableFile* find(std::string_view name) const {
    const auto found = files_.find(name);
    return found == files_.end() ? nullptr : found->second.get();
  }

  const Store& store_;
  std::map<std::string, std::unique_ptr<ReadableFile>, std::less<>> files_;
};

}  // namespace

std::shared_ptr<const Store> open_checkpoint_files(const Store& store, const Manifest& manifest) {
  auto files = std::make_shared<OpenCheckpoint>(store, manifest);
  require_shards(*files, manifest);
  return files;
}

}  // namespace holdfast
