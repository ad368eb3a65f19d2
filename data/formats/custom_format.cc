// The readers that the user's program has registered.

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <istream>
#include <optional>
#include <stdexcept>
#include <streambuf>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/formats/registry.h"
#include "model/api/classes.h"

namespace holdfast {
namespace {

/// A data file's content for a std::istream. `file` must outlive it. It throws as ByteStream does,
/// and throws InputError at a seek in a compressed file.
class ContentBuffer final : public std::streambuf {
 public:
  ContentBuffer(const DataFile& file, Compression compression);

  std::uint64_t position() const { return end_ - (egptr() - gptr()); }

 private:
  int_type underflow() override;
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override;
  pos_type seekpos(pos_type position, std::ios::openmode mode) override;

  const DataFile& file_;
  std::optional<ByteStream> inflated_;
  std::vector<char> bytes_;
  /// Where `bytes_` end in the content.
  std::uint64_t end_ = 0;
};

// Nothing says whether a header or a long block is wanted, so reads grow from one seek to the next.
constexpr std::size_t kFirstContentRead = 4 << 10;
constexpr std::size_t kLargestContentRead = 256 << 10;
constexpr std::size_t kBufferGrowth = 4;

ContentBuffer::ContentBuffer(const DataFile& file, Compression compression) : file_(file) {
  if (compression != Compression::none) {
    inflated_.emplace(file, StreamOptions{.compression = compression});
  }
}

ContentBuffer::int_type ContentBuffer::underflow() {
  const std::size_t wanted =
      std::clamp(bytes_.size() * kBufferGrowth, kFirstContentRead, kLargestContentRead);
  setg(nullptr, nullptr, nullptr);
  bytes_.resize(inflated_ ? wanted : std::min(wanted, file_.size() - std::min(end_, file_.size())));
  if (inflated_) {
    bytes_.resize(inflated_->read(std::as_writable_bytes(std::span(bytes_))));
  } else if (!bytes_.empty()) {
    file_.read(end_, std::as_writable_bytes(std::span(bytes_)));
  }
  end_ += bytes_.size();
  setg(bytes_.data(), bytes_.data(), bytes_.data() + bytes_.size());
  return bytes_.empty() ? traits_type::eof() : traits_type::to_int_type(bytes_.front());
}

ContentBuffer::pos_type ContentBuffer::seekoff(off_type offset, std::ios::seekdir from,
                                               std::ios::openmode mode) {
  const auto here = static_cast<off_type>(position());
  if (from == std::ios::cur && offset == 0) return here;
  if (from == std::ios::cur) offset += here;
  if (from == std::ios::end) offset += static_cast<off_type>(file_.size());
  return seekpos(offset, mode);
}

ContentBuffer::pos_type ContentBuffer::seekpos(pos_type position, std::ios::openmode /*mode*/) {
  if (inflated_) file_.refuse("is compressed, and its reader needs to seek in it: unpack it");
  if (position < 0) return off_type{-1};
  const auto target = static_cast<std::uint64_t>(position);
  if (target <= end_ && end_ - target <= static_cast<std::uint64_t>(egptr() - eback())) {
    setg(eback(), egptr() - (end_ - target), egptr());
  } else {
    setg(nullptr, nullptr, nullptr);
    bytes_.clear();
    end_ = target;
  }
  return position;
}

std::string label_of(const ReaderClass& type) { return "the reader " + in_quotes(type.name); }

const ReaderClass* class_for(const FileHead& head) {
  for (const ReaderClass& type : user_classes().readers) {
    if (call_user(label_of(type), [&] { return type.recognises(head.bytes); })) return &type;
  }
  return nullptr;
}

/// An object of the user's class, with its stream. What it throws names the file and the class.
class UserReader {
 public:
  UserReader(const ReaderClass& type, const DataFile& file, Compression compression)
      : type_(type), file_(file), buffer_(file, compression), stream_(&buffer_) {
    // Otherwise the stream would swallow a failure to read, which would then pass for the end.
    stream_.exceptions(std::ios::badbit);
    object_ = call_user(subject(), [&] { return type.make(stream_); });
    if (compression == Compression::none) {
      seekable_ = dynamic_cast<api::SeekableReader*>(object_.get());
    }
  }

  /// Nothing unless it can seek.
  std::optional<std::uint64_t> count() {
    if (seekable_ == nullptr) return std::nullopt;
    return call_user(subject(), [&] { return seekable_->count(); });
  }

  void seek(std::uint64_t record) {
    expect(seekable_ != nullptr, "only a reader with a count is made to seek");
    // Counting may have met the end of the file.
    stream_.clear();
    call_user(subject(), [&] { seekable_->seek(record); });
    next_ = record;
  }

  bool next(api::Record& record) {
    ++next_;
    try {
      return object_->next(record);
    } catch (...) {
      blame(fmt::format("{}, {}: {}", file_.label(), place(), label_of(type_)));
    }
  }

  std::uint64_t next_record() const { return next_; }
  std::uint64_t position() const { return buffer_.position(); }
  std::string place() const { return fmt::format("record {} (counting from 0)", next_ - 1); }

 private:
  std::string subject() const { return file_.label() + ": " + label_of(type_); }

  const ReaderClass& type_;
  const DataFile& file_;
  ContentBuffer buffer_;
  std::istream stream_;
  std::unique_ptr<api::Reader> object_;
  api::SeekableReader* seekable_ = nullptr;
  std::uint64_t next_ = 0;
};

/// Keeps the names of the keys, and drops their values.
class KeyList final : public api::Record {
 public:
  void add_numbers(std::string_view key, api::Floats /*values*/) override { note(key); }
  void add_integers(std::string_view key, std::span<const std::int64_t> /*values*/) override {
    note(key);
  }
  void add_bytes(std::string_view key, std::string_view /*value*/) override { note(key); }
  void reject(std::string_view /*reason*/) override {}

  const std::vector<std::string>& names() const { return names_; }

 private:
  void note(std::string_view key) {
    if (std::ranges::find(names_, key) == names_.end()) names_.emplace_back(key);
  }

  std::vector<std::string> names_;
};

/// Puts the values of the wanted keys into their fields.
class FieldFiller final : public api::Record {
 public:
  explicit FieldFiller(std::span<const Key> keys) : keys_(keys) {}

  void begin(holdfast::Record& record) {
    record.reset(keys_.size());
    record_ = &record;
    texts_used_ = 0;
    damage_.reset();
  }
  const std::optional<std::string>& damage() const { return damage_; }

  void add_numbers(std::string_view key, api::Floats values) override {
    append(key, Field::Type::floats, &Field::floats, values);
  }
  void add_integers(std::string_view key, std::span<const std::int64_t> values) override {
    append(key, Field::Type::integers, &Field::integers, values);
  }
  void add_bytes(std::string_view key, std::string_view value) override {
    if (std::ranges::find(keys_, key, &Key::name) == keys_.end()) return;
    if (texts_used_ == texts_.size()) texts_.emplace_back();
    const std::string_view kept = texts_[texts_used_++] = value;
    append(key, Field::Type::texts, &Field::texts, std::span(&kept, 1));
  }
  void reject(std::string_view reason) override { damage_ = printable(reason); }

 private:
  template <class Element>
  void append(std::string_view key, Field::Type type, std::vector<Element> Field::* list,
              std::span<const Element> values) {
    for (std::size_t i = 0; i < keys_.size() && !values.empty(); ++i) {
      if (keys_[i].name != key) continue;
      Field& field = record_->fields[i];
      if (field.type != Field::Type::absent && field.type != type) {
        throw std::invalid_argument("it gives values of two types for " + in_quotes(key));
      }
      field.type = type;
      (field.*list).insert((field.*list).end(), values.begin(), values.end());
    }
  }

  std::span<const Key> keys_;
  holdfast::Record* record_ = nullptr;
  /// Fields point into these texts, and a deque never moves them.
  std::deque<std::string> texts_;
  std::size_t texts_used_ = 0;
  std::optional<std::string> damage_;
};

class CustomRecords final : public RecordReader {
 public:
  CustomRecords(const ReaderClass& type, const DataFile& file, Compression compression,
                std::optional<std::uint64_t> count, Block block, std::span<const Key> keys)
      : type_(type), file_(file), reader_(type, file, compression), filler_(keys) {
    if (!count) return;
    end_ = block.end(*count);
    is_over_ = block.begin(*count) == end_;
    // Each object is counted once, in case it makes its index then.
    if (!is_over_ && reader_.count() != count) {
      file.refuse(fmt::format("gets another count from {} each time", label_of(type)));
    }
    if (!is_over_) reader_.seek(block.begin(*count));
  }

  Found next(Record& record) override {
    if (is_over_ || reader_.next_record() == end_) return Found::end;
    filler_.begin(record);
    if (reader_.next(filler_)) return filler_.damage() ? Found::damage : Found::record;
    if (end_) {
      file_.refuse(fmt::format("is truncated: {} has counted {}, and cannot read it",
                               label_of(type_), place()));
    }
    is_over_ = true;
    return Found::end;
  }
  std::string place() const override { return reader_.place(); }
  std::string damage() const override { return filler_.damage().value_or(""); }

 private:
  const ReaderClass& type_;
  const DataFile& file_;
  UserReader reader_;
  FieldFiller filler_;
  std::optional<std::uint64_t> end_;
  bool is_over_ = false;
};

class CustomFile final : public RecordFile {
 public:
  CustomFile(const ReaderClass& type, const DataFile& file, Compression compression)
      : type_(type), file_(file), compression_(compression) {
    if (compression == Compression::none) count_ = UserReader(type, file, compression).count();
  }

  std::string description() const override {
    return fmt::format("custom {}{}", in_quotes(type_.name),
                       compression_ == Compression::none ? "" : " (compressed)");
  }
  std::vector<std::string> keys() const override {
    constexpr std::uint64_t kRecords = 1000;
    constexpr std::uint64_t kBytes = 1 << 20;
    UserReader reader(type_, file_, compression_);
    if (count_.value_or(0) > 0 && reader.count()) reader.seek(0);
    const std::uint64_t start = reader.position();
    KeyList keys;
    for (std::uint64_t i = 0; i < std::min(kRecords, count_.value_or(kRecords)); ++i) {
      if (!reader.next(keys) || reader.position() > start + kBytes) break;
    }
    return keys.names();
  }
  bool has_schema() const override { return false; }
  bool holds_lists() const override { return true; }
  std::optional<std::uint64_t> count() const override { return count_; }
  std::string why_unsplittable() const override {
    if (count_) return {};
    return compression_ == Compression::none ? label_of(type_) + " is not a SeekableReader"
                                             : "it is compressed";
  }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<CustomRecords>(type_, file_, compression_, count_, block, keys);
  }

 private:
  const ReaderClass& type_;
  const DataFile& file_;
  Compression compression_;
  std::optional<std::uint64_t> count_;
};

bool is_custom(const FileHead& head) { return class_for(head) != nullptr; }

std::unique_ptr<RecordFile> open_custom(const DataFile& file, const FileHead& head,
                                        const DataSpec& /*data*/) {
  const ReaderClass* type = class_for(head);
  if (type == nullptr) file.refuse("is recognised by a reader only some of the time");
  return std::make_unique<CustomFile>(*type, file, head.compression);
}

}  // namespace

std::vector<Format> custom_formats() {
  std::vector<Format> all;
  all.reserve(user_classes().readers.size());
  // Each reader is listed for the sake of its name, though the first entry answers for them all.
  for (const ReaderClass& reader : user_classes().readers) {
    all.push_back({.name = reader.name, .recognises = is_custom, .open = open_custom});
  }
  return all;
}

}  // namespace holdfast
