#include "data/formats/json_members.h"

#include <algorithm>
#include <utility>

#include "data/formats/table_layout.h"

namespace holdfast {

MemberFinder::MemberFinder(std::vector<std::string> names) : names_(std::move(names)) {
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const std::string& name = names_[i];
    by_loose_name_.emplace(loose_name(name), i);
    for (std::size_t dot = 0; (dot = name.find('.', dot)) != std::string::npos; ++dot) {
      inner_[loose_name(name.substr(0, dot))].push_back(i);
    }
  }
  for (std::size_t i = 0; i < names_.size(); ++i) {
    meanings_[names_[i]] = {.wanted = i, .is_exact = true, .inner = meaning_of(names_[i]).inner};
  }
}

std::span<const MemberFinder::Match> MemberFinder::find(const JsonValue& record) {
  matches_.clear();
  spellings_.clear();
  path_.clear();
  if (record.kind == JsonValue::Kind::object) search(record);
  if (std::ranges::all_of(matches_, &Match::is_exact)) return matches_;

  has_exact_.assign(names_.size(), false);
  for (const Match& match : matches_) {
    if (match.is_exact) has_exact_[match.wanted] = true;
  }
  std::erase_if(matches_,
                [&](const Match& match) { return !match.is_exact && has_exact_[match.wanted]; });
  return matches_;
}

void MemberFinder::search(const JsonValue& object) {
  const std::size_t prefix = path_.size();
  object.for_each_member([&](std::string_view name, const JsonValue& value) {
    path_.resize(prefix);
    path_ += name;
    const auto [wanted, is_exact, inner] = meaning_of(path_);
    if (wanted) {
      const std::string& spelling = is_exact ? names_[*wanted] : spellings_.emplace_back(path_);
      matches_.push_back({*wanted, spelling, &value, is_exact});
    }
    if (inner == nullptr) return;
    if (value.kind == JsonValue::Kind::object) {
      path_ += '.';
      search(value);
    } else if (value.kind == JsonValue::Kind::null) {
      for (const std::size_t i : *inner) matches_.push_back({i, names_[i], &value, false});
    }
  });
}

MemberFinder::Meaning MemberFinder::meaning_of(const std::string& name) {
  constexpr std::size_t kMostOtherNames = 4096;
  constexpr std::size_t kLongestKeptName = 256;
  if (const auto known = meanings_.find(name); known != meanings_.end()) return known->second;
  const std::string loose = loose_name(name);
  Meaning meaning;
  if (const auto alike = by_loose_name_.find(loose); alike != by_loose_name_.end()) {
    meaning.wanted = alike->second;
  }
  if (const auto inner = inner_.find(loose); inner != inner_.end()) meaning.inner = &inner->second;
  if (meanings_.size() < names_.size() + kMostOtherNames && name.size() <= kLongestKeptName) {
    meanings_.emplace(name, meaning);
  }
  return meaning;
}

}  // namespace holdfast
