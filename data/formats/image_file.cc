// A JPEG or PNG file, as one record.

#include <fmt/core.h>

#include <filesystem>

#include "data/features/image.h"
#include "data/formats/encoding.h"
#include "data/formats/registry.h"
#include "data/limits.h"

namespace holdfast {
namespace {

class ImageReader final : public RecordReader {
 public:
  ImageReader(const DataFile& file, Block block, std::span<const Key> keys)
      : file_(file),
        keys_(keys),
        folder_(std::filesystem::path(file.path()).lexically_normal().parent_path().filename()),
        is_done_(block.begin(1) == block.end(1)) {}

  Found next(Record& record) override {
    if (is_done_) return Found::end;
    is_done_ = true;
    if (file_.size() > kMaxRecordBytes) return Found::damage;
    record.reset(keys_.size());
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (keys_[i].use == Key::Use::number) continue;
      record.fields[i].type = Field::Type::texts;
      record.fields[i].texts.push_back(text_for(keys_[i].use));
    }
    return Found::record;
  }
  std::string place() const override { return {}; }
  std::string damage() const override {
    return fmt::format("the image's file is larger than the limit of {} MiB",
                       kMaxRecordBytes >> 20);
  }

 private:
  std::string_view text_for(Key::Use use) {
    if (use == Key::Use::category || use == Key::Use::id) return composed(folder_, class_);
    if (use == Key::Use::text) return file_.path();
    if (bytes_.empty()) {
      bytes_.resize(file_.size());
      file_.read(0, std::as_writable_bytes(std::span(bytes_)));
    }
    return bytes_;
  }

  const DataFile& file_;
  std::span<const Key> keys_;
  std::string folder_;
  std::string class_;
  std::string bytes_;
  bool is_done_;
};

class ImageFile final : public RecordFile {
 public:
  ImageFile(const DataFile& file, bool is_png) : file_(file), is_png_(is_png) {}

  std::string description() const override { return is_png_ ? "PNG image" : "JPEG image"; }
  std::vector<std::string> keys() const override { return {"image", "label", "path"}; }
  bool has(const Key& key) const override { return key.use != Key::Use::number; }
  std::string origin_of(const Key& key) const override {
    if (key.use == Key::Use::category || key.use == Key::Use::id) return "label";
    return key.use == Key::Use::image ? "image" : "path";
  }
  std::optional<std::uint64_t> count() const override { return 1; }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<ImageReader>(file_, block, keys);
  }

 private:
  const DataFile& file_;
  bool is_png_;
};

bool is_image_file(const FileHead& head) {
  return head.compression == Compression::none && is_image(head.bytes);
}

std::unique_ptr<RecordFile> open_image_file(const DataFile& file, const FileHead& head,
                                            const DataSpec& /*data*/) {
  return std::make_unique<ImageFile>(file, head.bytes.starts_with("\x89PNG"));
}

}  // namespace

Format BuiltInFormats::image_file() {
  return {.name = "JPEG, PNG", .recognises = is_image_file, .open = open_image_file};
}

}  // namespace holdfast
