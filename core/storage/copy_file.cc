#include "core/storage/copy_file.h"

#include <algorithm>
#include <vector>

namespace holdfast {

void copy_file(const Store& from, std::string_view name, Store& to, std::string_view new_name) {
  constexpr std::uint64_t kPieceBytes = std::uint64_t{16} << 20U;
  const std::unique_ptr<ReadableFile> file = from.open(name);
  const std::unique_ptr<Upload> upload = to.begin_write(new_name);
  std::vector<std::byte> piece;
  for (std::uint64_t offset = 0; offset < file->size(); offset += piece.size()) {
    piece.resize(std::min(kPieceBytes, file->size() - offset));
    file->read(offset, piece);
    upload->append(piece);
  }
  upload->finish();
}

}  // namespace holdfast
