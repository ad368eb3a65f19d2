#include "data/formats/text_numbers.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"

namespace holdfast {

template <class Real>
Real number_in_text(std::string_view text, NumberClues column, const TableSpec& spec) {
  NumberClues own = clues_in(text);
  // One text with the other mark does not overturn its column's.
  if (column.has(NumberClues::evident)) own.bits &= ~NumberClues::evident;
  if (column.has(NumberClues::unseen) && own.has(NumberClues::ambiguous_point))
    own.bits |= NumberClues::whole;
  const NumberStyle style =
      spec.literal ? NumberStyle{.is_literal = true} : style_of(column.with(own), spec);
  if (const std::optional<Real> number = parse_cell<Real>(text, style)) return *number;
  throw InputError(
      fmt::format("holds {}, which {}", quoted_excerpt(text), why_not_a_number(text, style)));
}

template float number_in_text(std::string_view, NumberClues, const TableSpec&);
template double number_in_text(std::string_view, NumberClues, const TableSpec&);

std::vector<NumberClues> clues_of_texts(RecordReader& reader, std::size_t keys) {
  constexpr std::size_t kMostValues = 200'000;
  constexpr std::size_t kMostRecords = 10'000;
  constexpr std::size_t kMostWithoutNumbers = 100;
  const std::size_t most =
      std::clamp<std::size_t>(kMostValues / std::max<std::size_t>(keys, 1), 2, kMostRecords);
  std::vector<NumberClues> columns(keys);
  bool has_numbers = false;
  Record record;
  for (std::size_t count = 0; count < most && (has_numbers || count < kMostWithoutNumbers);
       ++count) {
    const RecordReader::Found found = reader.next(record);
    if (found == RecordReader::Found::end) return columns;
    for (std::size_t key = 0; key < keys && found == RecordReader::Found::record; ++key) {
      for (const std::string_view text : record.fields[key].texts) {
        if (!text.empty()) columns[key] = columns[key].with(clues_in(text));
      }
      has_numbers = has_numbers || columns[key].has(~NumberClues::word);
    }
  }
  for (NumberClues& clues : columns) clues = clues.with(kUnseenTexts);
  return columns;
}

NumberClues TextClues::of(const std::string& column) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = known_.find(column); known != known_.end()) return known->second;
  const std::string origin = file_.origin_of({.name = column});
  if (!has_rows_ || known_.empty()) {
    std::vector<Key> keys;
    for (const std::string& name : has_rows_ ? file_.keys() : std::vector{origin}) {
      keys.push_back({.name = name, .use = Key::Use::text, .takes_doubles = true});
    }
    const std::vector<NumberClues> columns = clues_of_texts(*file_.read({}, keys), keys.size());
    for (std::size_t key = 0; key < keys.size(); ++key) known_[keys[key].name] = columns[key];
  }
  const NumberClues clues = known_.try_emplace(origin, kUnseenTexts).first->second;
  return known_[column] = clues;
}

}  // namespace holdfast
