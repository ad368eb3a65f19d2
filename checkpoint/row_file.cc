#include "checkpoint/row_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/base/hash.h"
#include "core/storage/scattered.h"

namespace holdfast {
namespace {

constexpr std::size_t kWriteBytes = std::size_t{1} << 20U;

template <class T>
void assign(std::vector<T>& array, Bytes bytes) {
  array.resize(bytes.size() / sizeof(T));
  if (!array.empty()) std::memcpy(array.data(), bytes.data(), bytes.size());
}

}  // namespace

RowFileWriter::RowFileWriter(Store& store, RowFile file, std::size_t page_bytes)
    : file_(std::move(file)),
      page_bytes_(page_bytes),
      upload_(store.begin_write(row_file_path(file_.name))) {}

void RowFileWriter::append(const RowRun& run) {
  run.for_each(file_.stride, [&](const RowHead& head, std::span<const float> row) {
    page_.add(head, row);
    if (page_.bytes() >= page_bytes_) end_page();
  });
}

void RowFileWriter::end_page() {
  const std::size_t start = unwritten_.size();
  for (const Bytes part :
       {std::as_bytes(std::span(page_.heads)), std::as_bytes(std::span(page_.values))}) {
    unwritten_.insert(unwritten_.end(), part.begin(), part.end());
  }
  pages_.push_back({.first = page_.heads.front().id,
                    .offset = file_.bytes,
                    .bytes = static_cast<std::uint32_t>(page_.bytes()),
                    .heads = static_cast<std::uint32_t>(page_.heads.size()),
                    .digest = hash_bytes(Bytes(unwritten_).subspan(start))});
  file_.bytes += page_.bytes();
  page_.clear();
  if (unwritten_.size() >= kWriteBytes) flush();
}

void RowFileWriter::flush() {
  upload_->append(unwritten_);
  unwritten_.clear();
}

RowFile RowFileWriter::finish() {
  if (!page_.heads.empty()) end_page();
  flush();
  const Bytes list = std::as_bytes(std::span(pages_));
  upload_->append(list);
  upload_->finish();
  file_.bytes += list.size();
  file_.pages = pages_.size();
  file_.digest = hash_bytes(list);
  return file_;
}

void require_row_file(const Store& store, const RowFile& file) {
  require_size(store, row_file_path(file.name), file.bytes);
}

RowFileReader::RowFileReader(const Store& store, const RowFile& file)
    : store_(store), file_(file), pages_(file.pages) {
  require_row_file(store, file);
  if (pages_.empty()) return;
  const std::span<std::byte> list = std::as_writable_bytes(std::span(pages_));
  store.read(row_file_path(file.name), file.bytes - list.size(), list);
  verify(list, file.digest);
}

void RowFileReader::verify(Bytes bytes, std::uint64_t digest) const {
  if (hash_bytes(bytes) == digest) return;
  throw DamagedCheckpoint(
      fmt::format("{} does not match its checksum", store_.locate(row_file_path(file_.name))));
}

std::size_t RowFileReader::page_of(RowId id) const {
  const auto after = std::ranges::upper_bound(pages_, id, {}, &RowPage::first);
  return after == pages_.begin() ? 0 : static_cast<std::size_t>(after - pages_.begin()) - 1;
}

void RowFileReader::read(std::span<const std::size_t> pages,
                         const std::function<void(const RowRun&)>& take) const {
  if (pages.empty()) return;
  std::vector<ByteRange> ranges;
  ranges.reserve(pages.size());
  for (const std::size_t page : pages) ranges.push_back({pages_[page].offset, pages_[page].bytes});
  require_row_file(store_, file_);
  RowRun run;
  read_scattered(*store_.open(row_file_path(file_.name)), ranges, store_.seek_bytes(),
                 [&](std::size_t index, Bytes bytes) {
                   const RowPage& page = pages_[pages[index]];
                   verify(bytes, page.digest);
                   assign(run.heads, bytes.first(page.heads * sizeof(RowHead)));
                   assign(run.values, bytes.subspan(page.heads * sizeof(RowHead)));
                   take(run);
                 });
}

}  // namespace holdfast
