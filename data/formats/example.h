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
  struct Slot {
    /// The number of keys if the slot is free.
    std::size_t key = 0;
    /// The last bytes of the key's name.
    std::uint64_t ending = 0;
  };

  /// The slot that has that name, or would get it.
  std::size_t slot_of(std::string_view name) const;
  /// The first key with that name, or the number of keys.
  std::size_t find(std::string_view name) const { return slots_[slot_of(name)].key; }

  std::span<const Key> keys_;
  /// A hash table with linear probing.
  std::vector<Slot> slots_;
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
