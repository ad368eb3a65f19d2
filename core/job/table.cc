#include "core/job/table.h"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>
#include <filesystem>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

/// Every word that a job file knows is in lower case, so "ADAM" is nearest to "adam".
std::string nearest_word(const std::string& word, std::span<const std::string> known) {
  return nearest(boost::to_lower_copy(word), known).value_or("");
}

}  // namespace

void Table::read(const Value& source, const Description& describe) {
  if (source.type != Value::Type::table) refuse_as_not(source, "a table");
  Table table(&source);
  describe(table);
  table.check_keys();
}

Value Table::write(const Description& describe) {
  Table table(nullptr);
  describe(table);
  return std::move(table.written_);
}

void Table::only_if(bool applies, std::string_view subject, const std::function<void()>& describe) {
  const std::optional<std::string> outer = foreign_to_;
  if (!applies && !outer) foreign_to_ = subject;
  describe();
  foreign_to_ = outer;
}

bool Table::lacks(std::string_view key) const {
  return source_ != nullptr && !foreign_to_ && source_->find(key) == nullptr;
}

const Value* Table::given(std::string_view key) const {
  return source_ != nullptr && !foreign_to_ ? source_->find(key) : nullptr;
}

const Value* Table::visit(std::string_view key) {
  if (foreign_to_) {
    foreign_.push_back({.key = std::string(key), .subject = *foreign_to_});
  } else {
    known_.emplace_back(key);
  }
  return given(key);
}

void Table::check_keys() const {
  const std::string prefix = source_->path.empty() ? "" : source_->path + ".";
  for (const Value& member : source_->items) {
    if (std::ranges::find(known_, member.key) != known_.end()) continue;
    const auto foreign = std::ranges::find(foreign_, member.key, &ForeignKey::key);
    if (foreign == foreign_.end()) {
      refuse_at(member, fmt::format("unknown key {}{}; the nearest known key is {}{}", prefix,
                                    member.key, prefix, nearest_word(member.key, known_)));
    }
  }
  // Without its type, nobody can say which keys apply to a table.
  if (missing_ != "type") {
    for (const auto& [key, subject] : foreign_) {
      const Value* member = source_->find(key);
      if (member != nullptr && std::ranges::find(known_, key) == known_.end()) {
        refuse(*member, "does not apply to " + subject);
      }
    }
  }
  if (!missing_.empty()) refuse_at(*source_, fmt::format("{}{} is missing", prefix, missing_));
}

namespace form {

void Flag::read(const Value& value, bool& field) {
  if (value.type != Value::Type::flag) refuse_as_not(value, "true or false");
  field = value.flag;
}

std::uint64_t Whole::checked(const Value& value) const {
  const long double number = value.number;
  if (!value.is_number() || number != std::floor(number) || number < least || number > most) {
    refuse_as_not(
        value, fmt::format("a whole number from {} to {}", with_commas(least), with_commas(most)));
  }
  return static_cast<std::uint64_t>(number);
}

void Real::read(const Value& value, double& field) const {
  // Adding zero turns -0 into 0, so that equal jobs have equal text.
  const double number = static_cast<double>(value.number) + 0.0;
  const bool high_enough = open_below ? number > least : number >= least;
  const bool low_enough = open_above ? number < most : number <= most;
  if (!value.is_number() || !high_enough || !low_enough) {
    refuse_as_not(value,
                  fmt::format("a number {} {:g} and {} {:g}", open_below ? "above" : "of at least",
                              least, open_above ? "below" : "at most", most));
  }
  field = number;
}

void Name::check(const Value& value, std::string_view name) {
  if (name.empty() || printable(name) != name || !is_valid_utf8(name)) {
    refuse(value, "needs a name of one or more printable UTF-8 characters, not " + in_quotes(name));
  }
}

void Name::read(const Value& value, std::string& field) {
  const std::optional<std::string> name = value.as_text();
  if (!name) refuse_as_not(value, "a name in quotes");
  check(value, *name);
  field = *name;
}

void Path::read(const Value& value, std::string& field) {
  namespace fs = std::filesystem;
  const std::string name = value.as_text().value_or("");
  if (name.empty() || name.find('\0') != std::string::npos) refuse_as_not(value, "a file's path");
  if (value.folder.empty() || name.find("://") < name.find_first_of("/.")) {
    field = name;
    return;
  }
  fs::path path;
  for (const fs::path& part : fs::path(value.folder) / name) {
    if (part == "..") {
      // Out of a symbolic link, ".." leads to the parent of its target.
      std::error_code error;
      const fs::path target = fs::is_symlink(path, error) ? fs::canonical(path, error) : path;
      path = (target.empty() ? path : target).parent_path();
    } else if (part != ".") {
      path /= part;
    }
  }
  field = path;
}

std::size_t Choice::index_of(const Value& value) const {
  const std::string choices = fmt::format("one of {}", fmt::join(names, ", "));
  if (value.text.empty()) refuse_as_not(value, choices);
  const auto found = std::ranges::find(names, value.text);
  if (found == names.end()) {
    const std::vector<std::string> candidates(names.begin(), names.end());
    refuse(value, fmt::format("cannot be {}; the nearest is {} (it is {})", in_quotes(value.text),
                              in_quotes(nearest_word(value.text, candidates)), choices));
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::span<const Value> elements(const Value& value) {
  return value.type == Value::Type::list ? std::span(value.items) : std::span(&value, 1);
}

}  // namespace form
}  // namespace holdfast
