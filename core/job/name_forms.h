#pragma once

#include <string>
#include <vector>

#include "core/job/table.h"

// Forms for the names and texts that data holds. All of this throws InputError.

namespace holdfast {
namespace form {

/// Any text, as data may hold it.
struct Text : Name {
  static void read(const Value& value, std::string& field);
};

/// Names of columns or keys, among which may be ranges such as "C{1..26}".
struct RepeatableKeys : ListOf<Name> {
  static void read(const Value& value, std::vector<std::string>& field);
};

/// The same, without repeats.
struct Keys : RepeatableKeys {
  static void read(const Value& value, std::vector<std::string>& field);
};

}  // namespace form

void require_distinct(const Value& list, const std::vector<std::string>& names);

/// Refuses a document, which has not been validated, whose ranges stand for more than
/// kMaxExpandedNames.
void require_bearable_ranges(const Value& root);

}  // namespace holdfast
