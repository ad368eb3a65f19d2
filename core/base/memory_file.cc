#include "core/base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "core/base/error.h"

namespace holdfast {

MemoryFile::MemoryFile(std::string_view text) : file_(::memfd_create("holdfast", MFD_CLOEXEC)) {
  if (!file_ || ::write(file_.get(), text.data(), text.size()) != std::ssize(text)) {
    throw Error(with_errno("cannot make a file in memory"));
  }
}

std::string read_from_start(int descriptor) {
  std::string text;
  std::array<char, 4096> chunk{};
  for (ssize_t got = 0;
       (got = ::pread(descriptor, chunk.data(), chunk.size(), std::ssize(text))) > 0;) {
    text.append(chunk.data(), static_cast<std::size_t>(got));
  }
  return text;
}

}  // namespace holdfast
