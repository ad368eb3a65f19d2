#include "core/storage/object_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/error.h"

namespace holdfast {
namespace {

/// Every append sends the whole segment again.
constexpr std::size_t kSegmentBytes = std::size_t{512} << 10U;
constexpr int kMostRaces = 32;

}  // namespace

void ObjectLog::append(std::string_view lines) {
  std::optional<Object> known = std::exchange(last_, std::nullopt);
  if (!known || known->text.size() >= kSegmentBytes) {
    known = bucket_.get_versioned(key_).value_or(Object{});
  }
  for (int race = 0; race < kMostRaces; ++race) {
    std::string text = std::move(known->text);
    if (text.size() >= kSegmentBytes) set_aside(std::exchange(text, {}));
    text += lines;
    if (std::optional<std::string> version = bucket_.put_if(key_, text, known->info.version)) {
      last_ = {.info = {.version = std::move(*version)}, .text = std::move(text)};
      return;
    }
    known = bucket_.get_versioned(key_).value_or(Object{});
    // The write got through, and only its answer was lost.
    if (known->text.starts_with(text)) return;
  }
  throw Error(fmt::format("cannot add to {}: others keep changing it", bucket_.locate(key_)));
}

void ObjectLog::set_aside(const std::string& text) {
  const auto segment = [&](std::uint64_t number) { return fmt::format("{}.{:06}", key_, number); };
  std::uint64_t newest = 0;
  for (const FileEntry& entry : bucket_.list(key_ + ".", Bucket::Depth::one_level)) {
    newest = std::max(newest, parse_decimal(entry.name).value_or(0));
  }
  // A writer may have died after setting this very text aside.
  if (newest > 0 && bucket_.get(segment(newest)) == text) return;
  bucket_.put(segment(newest + 1), std::array{bytes_of(text)});
}

}  // namespace holdfast
