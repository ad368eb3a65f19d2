#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/manifest.h"

// A row file is pages of one table's ids in rising order, and then the list of those pages. A page
// is its RowHeads followed by their rows, and has a checksum of its own, so that a few rows can be
// looked up without reading the rest. All of this blocks.

namespace holdfast {

/// A page's entry in the list.
struct RowPage {
  RowId first = 0;
  std::uint64_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint32_t heads = 0;
  std::uint64_t digest = 0;
};
static_assert(sizeof(RowPage) == 32);

/// Writes a row file, whose bytes depend on the rows alone and not on how they are cut into runs.
/// Calls throw Error, and there is no file unless `finish` returns.
class RowFileWriter {
 public:
  /// `file` lacks only what depends on the rows.
  RowFileWriter(Store& store, RowFile file, std::size_t page_bytes);

  void append(const RowRun& run);
  RowFile finish();

 private:
  void end_page();
  void flush();

  RowFile file_;
  std::size_t page_bytes_;
  std::unique_ptr<Upload> upload_;
  RowRun page_;
  std::vector<std::byte> unwritten_;
  std::vector<RowPage> pages_;
};

/// Throws DamagedCheckpoint unless the file is there with the right size.
void require_row_file(const Store& store, const RowFile& file);

/// Reads a row file. It keeps the list of pages, and no descriptor. Calls throw DamagedCheckpoint.
class RowFileReader {
 public:
  /// `store` and `file` must outlive the reader.
  RowFileReader(const Store& store, const RowFile& file);

  std::size_t pages() const { return pages_.size(); }
  /// The page that would hold `id`, or the first page. The file must have a page.
  std::size_t page_of(RowId id) const;
  /// Calls `take` with each of the rising `pages`.
  void read(std::span<const std::size_t> pages,
            const std::function<void(const RowRun&)>& take) const;

 private:
  void verify(Bytes bytes, std::uint64_t digest) const;

  const Store& store_;
  const RowFile& file_;
  std::vector<RowPage> pages_;
};

}  // namespace holdfast
