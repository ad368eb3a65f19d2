#pragma once

#include <string>
#include <string_view>

#include "core/base/file_descriptor.h"

namespace holdfast {

/// A file with no name, for passing text between a parent and a child. Unlike a pipe, it never
/// makes a writer wait.
class MemoryFile {
 public:
  /// Throws Error.
  explicit MemoryFile(std::string_view text = {});

  int descriptor() const { return file_.get(); }

 private:
  FileDescriptor file_;
};

/// The file's content, as far as it can be read; empty if `descriptor` is not a seekable file.
std::string read_from_start(int descriptor);

}  // namespace holdfast
