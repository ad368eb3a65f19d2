#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "data/formats/format.h"

// The built-in formats, in the order in which they are asked to recognise a file: those with a
// signature first, and tables last, since almost any text passes for one. Each NAME has a source
// file in this folder that defines `Format BuiltInFormats::NAME()`. That file does not compile
// without its line here, and a line without its file does not link.
#define HOLDFAST_FORMATS(FORMAT) \
  FORMAT(tfrecord)               \
  FORMAT(columnar)               \
  FORMAT(idx)                    \
  FORMAT(numpy)                  \
  FORMAT(image_file)             \
  FORMAT(json)                   \
  FORMAT(libsvm)                 \
  FORMAT(table)

namespace holdfast {

/// Its functions are references, so that leaving one out does not compile.
struct Format {
  /// For the message about a file in no known format.
  std::string_view name;
  /// Goes by content, never by the file's name.
  bool (&recognises)(const FileHead& head);
  /// `file` and `data` must outlive the result. Throws InputError, naming the file.
  std::unique_ptr<RecordFile> (&open)(const DataFile& file, const FileHead& head,
                                      const DataSpec& data);
};

struct BuiltInFormats {
#define HOLDFAST_DECLARE_FORMAT(name) static Format name();
  HOLDFAST_FORMATS(HOLDFAST_DECLARE_FORMAT)
#undef HOLDFAST_DECLARE_FORMAT
};

/// A format for each reader that the user's program has registered.
std::vector<Format> custom_formats();

}  // namespace holdfast
