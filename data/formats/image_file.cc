// An image's file, as one record.

#include <fmt/core.h>

#include "data/formats/encoding.h"
#include "data/formats/image_signatures.h"
#include "data/formats/registry.h"
#include "data/limits.h"

namespace holdfast {
namespace {

bool takes_label(Key::Use use) { return use == Key::Use::category || use == Key::Use::id; }

bool image_file_has(const Key& key, std::string_view label) {
  return takes_label(key.use) ? !label.empty() : key.use != Key::Use::number;
}

class ImageReader final : public RecordReader {
 public:
  ImageReader(const DataFile& file, std::string_view label, Block block, std::span<const Key> keys)
      : file_(file), label_(label), keys_(keys), is_done_(block.begin(1) == block.end(1)) {}

  Found next(Record& record) override {
    if (is_done_) return Found::end;
    is_done_ = true;
    if (file_.size() > kMaxRecordBytes) return Found::damage;
    record.reset(keys_.size());
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (!image_file_has(keys_[i], label_)) continue;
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
    if (takes_label(use)) return label_;
    if (use == Key::Use::text) return file_.path();
    if (bytes_.empty()) {
      bytes_.resize(file_.size());
      file_.read(0, std::as_writable_bytes(std::span(bytes_)));
    }
    return bytes_;
  }

  const DataFile& file_;
  std::string_view label_;
  std::span<const Key> keys_;
  std::string bytes_;
  bool is_done_;
};

class ImageFile final : public RecordFile {
 public:
  ImageFile(const DataFile& file, std::string_view format) : file_(file), format_(format) {}

  void set_class(std::string_view name) override {
    std::string scratch;
    label_ = composed(name, scratch);
  }

  std::string description() const override { return fmt::format("{} image", format_); }
  std::vector<std::string> keys() const override {
    if (label_.empty()) return {"image", "path"};
    return {"image", "label", "path"};
  }
  bool has(const Key& key) const override { return image_file_has(key, label_); }
  std::string origin_of(const Key& key) const override {
    if (takes_label(key.use)) return "label";
    return key.use == Key::Use::image ? "image" : "path";
  }
  std::optional<std::uint64_t> count() const override { return 1; }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<ImageReader>(file_, label_, block, keys);
  }

 private:
  const DataFile& file_;
  std::string_view format_;
  std::string label_;
};

bool is_image_file(const FileHead& head) {
  return head.compression == Compression::none && image_format_of(head.bytes) != nullptr;
}

std::unique_ptr<RecordFile> open_image_file(const DataFile& file, const FileHead& head,
                                            const DataSpec& /*data*/) {
  return std::make_unique<ImageFile>(file, image_format_of(head.bytes)->name);
}

}  // namespace

Format BuiltInFormats::image_file() {
  return {.name = "JPEG, PNG, WebP", .recognises = is_image_file, .open = open_image_file};
}

}  // namespace holdfast
