#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "data/formats/text_file.h"

namespace holdfast {

/// Gives the text of one JSON record after another, without parsing it. One thread at a time may
/// use it, and its TextFile must outlive it.
class JsonTexts {
 public:
  virtual ~JsonTexts() = default;

  /// It lasts until the next call. Throws InputError if the rest cannot be cut into records.
  virtual std::optional<std::string_view> next() = 0;
  /// Why the last text could not be decoded; empty if it could.
  virtual const std::string& flaw() const = 0;
  /// Where the last text is, for messages.
  virtual std::string place() const = 0;
};

/// The lines of a block, but for blank ones.
std::unique_ptr<JsonTexts> json_lines(const TextFile& text, Block block, std::size_t read_bytes);

/// The items of a list, or objects that follow one another, wherever their lines end.
std::unique_ptr<JsonTexts> json_items(const TextFile& text, std::size_t read_bytes);

}  // namespace holdfast
