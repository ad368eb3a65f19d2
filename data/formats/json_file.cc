// JSON records: one on each line, in a list, or one after another.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "data/formats/json_field.h"
#include "data/formats/json_members.h"
#include "data/formats/json_texts.h"
#include "data/formats/registry.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

constexpr std::size_t kJsonReadBytes = 256 << 10;

std::string_view without_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// Otherwise it is a list, or its objects are indented.
bool is_in_lines(const FileHead& head) {
  const std::string whole = text_of(head);
  const std::string_view text = without_spaces(whole);
  return text.starts_with('{') && text.find_first_not_of(" \t", 1) != text.find_first_of("\r\n");
}

std::vector<std::string_view> member_names(const JsonValue& object) {
  std::vector<std::string_view> names;
  object.for_each_member([&](std::string_view name, const JsonValue&) { names.push_back(name); });
  return names;
}

/// Whether a file's only object is a whole table: by columns or by rows, as pandas saves one unless
/// it is told otherwise, or with its rows wrapped in a member.
bool is_whole_table(const JsonValue& object) {
  for (const std::string_view wrapper : {"data", "instances", "records"}) {
    const JsonValue* const rows = object.find(wrapper);
    if (rows == nullptr || rows->kind != JsonValue::Kind::list || rows->size == 0) continue;
    if (rows[1].kind == JsonValue::Kind::object || object.find("columns") != nullptr) return true;
  }
  std::vector<std::string_view> first;
  std::size_t alike = 0;
  object.for_each_member([&](std::string_view, const JsonValue& member) {
    if (member.kind != JsonValue::Kind::object) return;
    if (alike == 0) first = member_names(member);
    if (first.size() > 1 && member_names(member) == first) ++alike;
  });
  return alike > 1 && alike == member_names(object).size();
}

bool holds_objects(const JsonValue& value) {
  const auto is_object = [](const JsonValue& part) {
    return part.kind == JsonValue::Kind::object && !FieldMaker::is_bytes(part);
  };
  return std::any_of(&value, value.after(), is_object);
}

/// The keys of plain values and lists that some records have, in the order in which they come.
class JsonKeys {
 public:
  void add(const JsonValue& object, const std::string& prefix = "") {
    constexpr std::size_t kMostBytes = 4 << 20;
    object.for_each_member([&](std::string_view member, const JsonValue& value) {
      if (bytes_ > kMostBytes) return;
      std::string name = prefix + std::string(member);
      if (FieldMaker::is_group(value)) return add(value, name + '.');
      const auto [entry, is_new] = is_plain_.emplace(name, true);
      if (holds_objects(value)) entry->second = false;
      if (!is_new) return;
      bytes_ += name.size();
      names_.push_back(std::move(name));
    });
  }

  /// An object that is sometimes null is no key beside its members.
  std::vector<std::string> names() && {
    std::erase_if(names_, [&](const std::string& name) {
      const auto inner = is_plain_.lower_bound(name + '.');
      return name.empty() || !is_plain_.at(name) ||
             (inner != is_plain_.end() && inner->first.starts_with(name + '.'));
    });
    return std::move(names_);
  }

 private:
  std::vector<std::string> names_;
  std::map<std::string, bool> is_plain_;
  std::size_t bytes_ = 0;
};

class JsonReader final : public RecordReader {
 public:
  /// `names` are looked for in each record, and `name_of_key` says which of them each key reads.
  JsonReader(std::unique_ptr<JsonTexts> texts, const TableSpec& spec, const TextClues& clues,
             std::span<const Key> keys, std::vector<std::string> names,
             std::vector<std::size_t> name_of_key)
      : texts_(std::move(texts)),
        spec_(spec),
        keys_(keys),
        name_of_key_(std::move(name_of_key)),
        found_(names.size()),
        finder_(std::move(names)),
        maker_(spec, &clues) {}

  Found next(Record& record) override {
    while (const std::optional<std::string_view> text = texts_->next()) {
      damage_ = texts_->flaw();
      if (!damage_.empty()) return Found::damage;
      try {
        const JsonValue& value = tree_.parse(*text, "it");
        if (value.is_blank() && !spec_.reads_every_row) continue;
        decode(value, record);
        return Found::record;
      } catch (const InputError& error) {
        damage_ = error.what();
        return Found::damage;
      }
    }
    return Found::end;
  }
  std::string place() const override { return texts_->place(); }
  std::string damage() const override { return damage_; }

 private:
  using Match = MemberFinder::Match;

  void decode(const JsonValue& value, Record& record) {
    record.reset(keys_.size());
    record.is_blank = value.is_blank();
    if (record.is_blank) return;
    if (value.kind != JsonValue::Kind::object) throw InputError("it is not an object");
    std::ranges::fill(found_, nullptr);
    for (const Match& match : finder_.find(value)) {
      if (std::exchange(found_[match.wanted], &match) == nullptr) continue;
      throw InputError(fmt::format("it has {} twice", quoted_excerpt(match.name)));
    }
    maker_.forget();
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      const Match* const match = found_[name_of_key_[i]];
      if (match == nullptr) continue;
      try {
        maker_.make(*match->value, keys_[i], record.fields[i]);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{} {}", quoted_excerpt(match->name), error.what()));
      }
    }
  }

  std::unique_ptr<JsonTexts> texts_;
  const TableSpec& spec_;
  std::span<const Key> keys_;
  std::vector<std::size_t> name_of_key_;
  /// For each name, in the last record.
  std::vector<const Match*> found_;
  MemberFinder finder_;
  JsonTree tree_;
  FieldMaker maker_;
  std::string damage_;
};

class JsonFile final : public RecordFile {
 public:
  JsonFile(const DataFile& file, const FileHead& head, const TableSpec& spec)
      : spec_(spec), text_(file, head), is_in_lines_(is_in_lines(head)) {
    constexpr std::size_t kFirstBytes = 16 << 10;
    const bool is_list = without_spaces(text_of(head)).starts_with('[');
    bool is_table = false;
    JsonKeys keys;
    const std::size_t records = scan(kFirstBytes, "", [&](const JsonValue& record) {
      is_table = !is_list && is_whole_table(record);
      keys.add(record);
      return true;
    });
    if (records == 1 && is_table) {
      file.refuse(
          "is one JSON object that holds a whole table. Save an object for each row, as pandas "
          "does with to_json(orient=\"records\", lines=True)");
    }
    for (std::string& name : std::move(keys).names()) {
      first_keys_.emplace(loose_name(name), name);
    }
  }

  std::string description() const override {
    return (is_in_lines_ ? "JSON Lines" : "JSON records") + text_.packing();
  }
  bool has_text_cells() const override { return true; }
  void add_clues(const Key& key, NumberClues& clues) const override {
    clues = clues.with(clues_.of(key.name));
  }
  bool has_schema() const override { return false; }
  std::string why_unsplittable() const override {
    return is_in_lines_ ? text_.why_unsplittable() : "it does not have a record on each line";
  }
  std::vector<std::string> keys() const override {
    JsonKeys keys;
    scan(kJsonReadBytes, "", [&](const JsonValue& record) {
      keys.add(record);
      return true;
    });
    return std::move(keys).names();
  }
  /// Spark leaves out what is null, so a key may be rare.
  bool has(const Key& key) const override {
    constexpr std::size_t kMostSearches = 8;
    if (first_keys_.contains(loose_name(key.name))) return true;
    if (++searches_ > kMostSearches) return all_keys().contains(loose_name(key.name));
    MemberFinder finder({key.name});
    bool is_found = false;
    const auto look = [&](const JsonValue& record) {
      is_found = !finder.find(record).empty();
      return !is_found;
    };
    scan(kJsonReadBytes, "", look);
    // Further on, it is too slow to parse a record that does not even have the name in it.
    const std::string_view last_part = std::string_view(key.name).substr(key.name.rfind('.') + 1);
    if (!is_found) scan(kMostSearchedBytes, is_ascii(last_part) ? last_part : "\\u", look);
    if (!is_found && !is_ascii(last_part)) scan(kMostSearchedBytes, last_part, look);
    return is_found;
  }
  std::string origin_of(const Key& key) const override {
    std::vector<std::string> alike = spellings_of(key.name);
    if (alike.empty() || std::ranges::count(alike, key.name) > 0) return key.name;
    if (alike.size() == 1) return alike.front();
    text_.file.refuse(fmt::format("has {} twice, as {} and {}: rename one",
                                  quoted_excerpt(key.name), quoted_excerpt(alike[0]),
                                  quoted_excerpt(alike[1])));
  }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    std::vector<std::string> names;
    std::map<std::string, std::size_t> numbers;
    const auto number_of = [&](const std::string& name) {
      const auto [entry, is_new] = numbers.emplace(name, names.size());
      if (is_new) names.push_back(name);
      return entry->second;
    };
    std::vector<std::size_t> name_of_key;
    name_of_key.reserve(keys.size());
    for (const Key& key : keys) name_of_key.push_back(number_of(origin_of(key)));
    // Or a file's "T" would stand in for its "t" wherever that is left out.
    for (const Key& key : keys) std::ranges::for_each(spellings_of(key.name), number_of);
    return std::make_unique<JsonReader>(texts(block, kJsonReadBytes), spec_, clues_, keys,
                                        std::move(names), std::move(name_of_key));
  }

 private:
  static constexpr std::size_t kMostSearchedBytes = 64 << 20;

  std::unique_ptr<JsonTexts> texts(Block block, std::size_t read_bytes) const {
    return is_in_lines_ ? json_lines(text_, block, read_bytes) : json_items(text_, read_bytes);
  }

  /// Their loose names. For many keys, one pass that parses is quicker than a search for each.
  const std::set<std::string>& all_keys() const {
    const std::scoped_lock lock(mutex_);
    if (all_keys_) return *all_keys_;
    JsonKeys keys;
    scan(kMostSearchedBytes, "", [&](const JsonValue& record) {
      keys.add(record);
      return true;
    });
    all_keys_.emplace();
    for (const std::string& name : std::move(keys).names()) all_keys_->insert(loose_name(name));
    return *all_keys_;
  }

  std::vector<std::string> spellings_of(std::string_view name) const {
    std::vector<std::string> alike;
    for (auto [entry, end] = first_keys_.equal_range(loose_name(name)); entry != end; ++entry) {
      alike.push_back(entry->second);
    }
    return alike;
  }

  /// Shows `visit` the sound objects that have `word` in their text, until it returns false, in the
  /// first `bytes` and at least two records. Returns how many records there were. If none can be
  /// decoded it throws InputError, lest the file only seem to lack every key.
  template <class Visit>
  std::size_t scan(std::size_t bytes, std::string_view word, const Visit& visit) const {
    const std::unique_ptr<JsonTexts> records = texts({}, std::min(bytes, kJsonReadBytes));
    JsonTree tree;
    std::size_t count = 0;
    std::size_t flawed = 0;
    std::string first_flaw;
    for (std::size_t seen = 0; seen < bytes || count < 2; ++count) {
      const std::optional<std::string_view> text = records->next();
      if (!text) break;
      seen += text->size();
      if (text->find(word) == std::string_view::npos) continue;
      std::string flaw = records->flaw();
      const JsonValue* record = nullptr;
      try {
        if (flaw.empty()) record = &tree.parse(*text, "it");
      } catch (const InputError& error) {
        flaw = error.what();
      }
      if (record == nullptr) {
        if (flawed++ == 0) first_flaw = fmt::format("{}: {}", records->place(), flaw);
      } else if (record->kind == JsonValue::Kind::object && !visit(*record)) {
        return count + 1;
      }
    }
    if (flawed > 0 && flawed == count) {
      throw InputError(fmt::format("{}, {}", text_.file.label(), first_flaw));
    }
    return count;
  }

  const TableSpec& spec_;
  TextFile text_;
  TextClues clues_{*this, /*has_rows=*/true};
  bool is_in_lines_;
  /// The keys of the first records, by their loose names.
  std::multimap<std::string, std::string> first_keys_;
  mutable std::atomic<std::size_t> searches_ = 0;
  mutable std::mutex mutex_;
  mutable std::optional<std::set<std::string>> all_keys_;
};

std::unique_ptr<RecordFile> open_json(const DataFile& file, const FileHead& head,
                                      const DataSpec& data) {
  return std::make_unique<JsonFile>(file, head, data.table);
}

bool is_json(const FileHead& head) {
  const std::string whole = text_of(head);
  const std::string_view text = without_spaces(whole);
  const bool is_list = text.starts_with('[');
  const std::string_view first = is_list ? without_spaces(text.substr(1)) : text;
  if (is_list && first.starts_with(']')) return without_spaces(first.substr(1)).empty();
  if (!first.starts_with('{')) return false;
  const std::string_view inside = without_spaces(first.substr(1));
  // A table's first cell could be {}.
  const bool is_empty = inside.starts_with('}') && (is_list || find_line_end(inside, 0) == 1);
  return inside.starts_with('"') || is_empty;
}

}  // namespace

Format BuiltInFormats::json() {
  return {.name = "JSON Lines", .recognises = is_json, .open = open_json};
}

}  // namespace holdfast
