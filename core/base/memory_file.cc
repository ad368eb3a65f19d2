#include "core/base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include <cerrno>
#include "core/base/error.h"

namespace holdfast {

MemoryFile::MemoryFile(std::string_view text) : file_(::memfd_create("holdfast", MFD_CLOEXEC)) {
  constexpr std::string_view kFailure = "cannot make a file in memory";
  if (!file_) throw Error(with_errno(kFailure));
  // A write that reaches a limit is only short. The next one says why.
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(file_.get(), text.data(), text.size()));
    if (count < 0) throw Error(with_errno(kFailure));
    text.remove_prefix(static_cast<std::size_t>(count));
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
