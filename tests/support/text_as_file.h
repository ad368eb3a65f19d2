#pragma once

#include <algorithm>
#include <string_view>

#include "core/base/error.h"
#include "core/storage/files.h"

namespace holdfast {

/// The text must outlive it.
class TextAsFile final : public ReadableFile {
 public:
  explicit TextAsFile(std::string_view text) : bytes_(std::as_bytes(std::span(text))) {}

  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    expect(offset <= size() && into.size() <= size() - offset, "a read lies within the file");
    std::ranges::copy(bytes_.subspan(offset, into.size()), into.begin());
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace holdfast
