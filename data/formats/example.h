#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/record.h"

// TensorFlow's Example and SequenceExample. An Example is a SequenceExample with only a context, so
// one parser reads both.

namespace holdfast {

/// Decodes the wanted keys of serialised examples, and skips the others. `keys` must outlive it.
class ExampleParser {
 public:
  explicit ExampleParser(std::span<const Key> keys);

  /// Returns false if `message` is malformed. The record's texts point into `message`.
  bool parse(std::string_view message, Record& record);

 private:
  /// The first key with that name, or the number of keys.
  std::size_t find(std::string_view name) const;

  std::span<const Key> keys_;
  /// A hash table with linear probing, of indices into `keys_`.
  std::vector<std::uint32_t> slots_;
  /// The keys whose name an earlier key has too.
  std::vector<std::size_t> repeated_;
};

struct ExampleKeys {
  std::set<std::string, std::less<>> names;
  bool has_lists = false;
};

/// Adds what `message` has, as far as it is well formed.
void list_keys(std::string_view message, ExampleKeys& keys);

}  // namespace holdfast
