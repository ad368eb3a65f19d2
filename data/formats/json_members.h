#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/formats/json_tree.h"

namespace holdfast {

/// Finds wanted names among the members of JSON records, as a table's columns are found: spelt
/// exactly, or else alike. "user.age" is also the member "age" of the member "user". One thread at
/// a time may use it.
class MemberFinder {
 public:
  struct Match {
    /// Which of the wanted names it is. Of several that it is alike to, the first.
    std::size_t wanted;
    /// As the record spells it.
    std::string_view name;
    const JsonValue* value;
    bool is_exact;
  };

  /// `names` are distinct.
  explicit MemberFinder(std::vector<std::string> names);

  /// In the record's order, until the next call. A name may be found several times. An object that
  /// is null has null for all its members. Anything but an object has no members.
  std::span<const Match> find(const JsonValue& record);

 private:
  /// What a member's name stands for.
  struct Meaning {
    std::optional<std::size_t> wanted;
    bool is_exact = false;
    /// The wanted names that lie within it, or null.
    const std::vector<std::size_t>* inner = nullptr;
  };

  void search(const JsonValue& object);
  Meaning meaning_of(const std::string& name);

  std::vector<std::string> names_;
  std::map<std::string, std::size_t> by_loose_name_;
  /// By the loose name of an object.
  std::map<std::string, std::vector<std::size_t>> inner_;
  /// The wanted names, and a bounded number of the others that records have had.
  std::unordered_map<std::string, Meaning> meanings_;
  /// The name of the member that is being looked at.
  std::string path_;
  std::deque<std::string> spellings_;
  std::vector<Match> matches_;
  std::vector<bool> has_exact_;
};

}  // namespace holdfast
