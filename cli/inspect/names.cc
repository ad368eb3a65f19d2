#include "cli/inspect/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "core/base/text.h"
#include "data/formats/encoding.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

using NameWords = std::initializer_list<std::string_view>;

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }

bool is_among(std::string_view word, NameWords words) {
  return std::ranges::find(words, word) != words.end();
}

/// The runs of letters in lower case, as "movie" and "id" in "movieId". There is at least one.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  char last = ' ';
  for (const char letter : name) {
    if (is_lower(letter) || is_upper(letter)) {
      const bool goes_on = is_upper(last) || (is_lower(last) && is_lower(letter));
      if (!goes_on) words.emplace_back();
      words.back() += is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    last = letter;
  }
  if (words.empty()) words.emplace_back();
  return words;
}

bool has_word(std::string_view name, NameWords wanted) {
  return std::ranges::any_of(words_of(name),
                             [&](const std::string& word) { return is_among(word, wanted); });
}

}  // namespace

bool is_named_like_label(std::string_view name) {
  // In "center_y" it is a coordinate.
  return words_of(name).front() == "y" ||
         has_word(name, {"label", "labels", "class", "classes", "target", "targets", "category",
                         "species"});
}

bool is_named_like_class(std::string_view name) {
  return is_named_like_id(name) ||
         is_among(words_of(name).back(), {"label", "labels", "class", "category", "species", "type",
                                          "kind", "group", "cluster", "segment", "digit"});
}

bool is_named_like_quantity(std::string_view name) {
  return has_word(name, {"age",    "amount", "cost",   "count",    "days",   "duration", "hours",
                         "months", "n",      "num",    "number",   "price",  "qty",      "quality",
                         "rating", "sales",  "score",  "quantity", "stars",  "total",    "units",
                         "visits", "weight", "points", "years",    "minutes"});
}

bool is_named_like_measure(std::string_view name) {
  return has_word(
      name, {"area", "balance", "budget", "distance", "height", "income", "length", "population",
             "profit", "revenue", "salary", "size", "sqft", "value", "volume", "width", "year"});
}

bool is_named_like_index(std::string_view name) {
  const std::string loose = loose_name(name);
  return loose.starts_with("unnamed:") || loose == "index" || loose == loose_name("level_0") ||
         loose == loose_name("__index_level_0__");
}

bool is_named_like_id(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  std::string_view last = words.back();
  if (is_among(last, {"id", "ids", "uid", "pid", "code", "key", "sku", "isbn", "zip", "zipcode",
                      "postcode", "postalcode", "pincode", "plz", "fips", "phone"})) {
    return true;
  }
  // "userid" is one, and "paid" is not. "store" is one, and "sales_per_store" is not.
  const bool is_marked = last.ends_with("id") || is_among(last, {"no", "nr", "number", "nbr"});
  if (words.size() > (is_marked ? 2 : 1)) return false;
  std::string_view thing = words.front();
  if (thing.ends_with("id")) thing.remove_suffix(2);
  return is_among(thing, {"account", "client", "customer", "employee", "invoice", "item", "member",
                          "movie", "patient", "phone", "product", "row", "serial", "session",
                          "shop", "store", "subject", "ticket", "user"});
}

bool is_named_like_date(std::string_view name) {
  return words_of(name).back() == "at" ||
         has_word(name, {"date", "datetime", "time", "timestamp", "ts", "dt", "day", "created",
                         "updated", "unixtime"});
}

std::string feature_name(std::string_view key, std::set<std::string>& taken) {
  std::string stem;
  for (const char letter : loose_name(key)) {
    const bool is_bare = is_lower(letter) || (letter >= '0' && letter <= '9');
    if (is_bare || (!stem.empty() && !stem.ends_with('_'))) stem += is_bare ? letter : '_';
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty()) stem = "feature";
  std::string name = stem;
  for (int number = 2; !taken.insert(name).second; ++number) {
    name = fmt::format("{}_{}", stem, number);
  }
  return name;
}

std::optional<std::string> name_in_job(std::string_view key) {
  // A job file cannot name a line break, which a table's header takes for a space.
  std::string name(key);
  std::ranges::replace_if(name, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  const bool reads_as_range = name.find('}', name.find("..", name.find('{'))) != std::string::npos;
  if (name.empty() || reads_as_range || printable(name) != name || !is_valid_utf8(name)) {
    return std::nullopt;
  }
  return name;
}

std::string toml_quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_wide_control = code >= 0x80 && code < 0xA0 && result.ends_with('\xC2');
    if (is_wide_control) result.pop_back();
    if (code < 0x20 || code == 0x7F || is_wide_control) {
      result += fmt::format("\\u{:04x}", code);
      continue;
    }
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + '"';
}

std::string toml_list(std::span<const std::string> texts) {
  constexpr std::size_t kWidth = 100;
  std::vector<std::string> lines;
  for (const std::string& text : texts) {
    const std::string item = toml_quoted(text);
    if (lines.empty() || lines.back().size() + item.size() + 5 > kWidth) {
      lines.push_back(item);
    } else {
      lines.back() += ", " + item;
    }
  }
  if (lines.size() > 1) return fmt::format("[\n  {},\n]", fmt::join(lines, ",\n  "));
  return fmt::format("[{}]", fmt::join(lines, ""));
}

}  // namespace holdfast
