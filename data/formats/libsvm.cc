#include "data/formats/libsvm.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "data/formats/numbers.h"
#include "data/formats/registry.h"
#include "data/formats/row_reader.h"

namespace holdfast {
namespace {

constexpr std::string_view kQueryPrefix = "qid:";

std::string_view take_word(std::string_view& rest) {
  const auto is_space = [](char letter) { return letter == ' ' || letter == '\t'; };
  const auto* const begin = std::find_if_not(rest.begin(), rest.end(), is_space);
  const auto* const end = std::find_if(begin, rest.end(), is_space);
  rest = {end, rest.end()};
  return {begin, end};
}

std::optional<std::uint64_t> parse_index(std::string_view text) {
  std::uint64_t index = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return index;
}

std::string_view without_comment(std::string_view line) { return line.substr(0, line.find('#')); }

/// One line's fields.
class Line {
 public:
  /// Returns what is wrong, or nothing.
  std::string parse(std::string_view text) {
    label.clear();
    query.clear();
    features.clear();
    features.type = Field::Type::floats;
    features.is_sparse = true;

    std::string_view word = take_word(text);
    if (word.find(':') == std::string_view::npos) {
      if (!parse_labels(word))
        return fmt::format("its label {} is not a number", quoted_excerpt(word));
      word = take_word(text);
    }
    for (; !word.empty(); word = take_word(text)) {
      if (!parse_pair(word)) {
        return fmt::format("{} is not an index and a number, as in 3:0.5", quoted_excerpt(word));
      }
    }
    return put_in_order();
  }

  Field label;
  Field query;
  Field features;

 private:
  bool parse_labels(std::string_view word) {
    for (std::size_t at = 0; at <= word.size();) {
      const std::size_t end = std::min(word.find(',', at), word.size());
      const std::optional<float> number = parse_number(word.substr(at, end - at));
      if (!number) return false;
      label.floats.push_back(*number);
      at = end + 1;
    }
    // So that "+1", "1" and "1.0" are one class.
    const bool are_whole = std::ranges::all_of(label.floats, [](float number) {
      return std::abs(number) < 0x1p24F && number == std::trunc(number);
    });
    label.type = are_whole ? Field::Type::integers : Field::Type::floats;
    if (are_whole) {
      label.integers.assign(label.floats.begin(), label.floats.end());
      label.floats.clear();
    }
    return true;
  }

  bool parse_pair(std::string_view word) {
    if (word.starts_with(kQueryPrefix)) {
      const std::optional<std::uint64_t> id = parse_index(word.substr(kQueryPrefix.size()));
      if (!id || !std::in_range<std::int64_t>(*id) || query.type != Field::Type::absent)
        return false;
      query.type = Field::Type::integers;
      query.integers.push_back(static_cast<std::int64_t>(*id));
      return true;
    }
    const std::size_t colon = word.find(':');
    if (colon == std::string_view::npos) return false;
    const std::optional<std::uint64_t> index = parse_index(word.substr(0, colon));
    const std::optional<float> value = parse_number(word.substr(colon + 1));
    if (!index || !value) return false;
    features.indices.push_back(*index);
    features.floats.push_back(*value);
    return true;
  }

  /// The format wants the indices ascending, but not all writers know.
  std::string put_in_order() {
    std::vector<std::uint64_t>& indices = features.indices;
    if (!std::ranges::is_sorted(indices)) {
      pairs_.clear();
      for (std::size_t i = 0; i < indices.size(); ++i) {
        pairs_.emplace_back(indices[i], features.floats[i]);
      }
      std::ranges::sort(pairs_, {}, &std::pair<std::uint64_t, float>::first);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        std::tie(indices[i], features.floats[i]) = pairs_[i];
      }
    }
    const auto twice = std::ranges::adjacent_find(indices);
    return twice == indices.end() ? "" : fmt::format("it has the index {} twice", *twice);
  }

  std::vector<std::pair<std::uint64_t, float>> pairs_;
};

class LibsvmReader final : public RecordReader {
 public:
  LibsvmReader(const TextFile& text, const Dialect& dialect, Block block, std::span<const Key> keys)
      : keys_(keys), rows_(text, dialect, {}, block) {}

  Found next(Record& record) override {
    while (std::optional<std::string_view> row = rows_.next()) {
      if (row->starts_with(kByteOrderMark)) row->remove_prefix(kByteOrderMark.size());
      const std::string_view text = without_comment(*row);
      if (text.find_first_not_of(" \t") == std::string_view::npos) continue;
      damage_ = line_.parse(text);
      if (!damage_.empty()) return Found::damage;
      record.reset(keys_.size());
      for (std::size_t i = 0; i < keys_.size(); ++i) {
        if (keys_[i].name == "label") record.fields[i] = line_.label;
        if (keys_[i].name == "features") record.fields[i] = line_.features;
        if (keys_[i].name == "qid") record.fields[i] = line_.query;
      }
      return Found::record;
    }
    return Found::end;
  }
  std::string place() const override { return rows_.place(); }
  std::string damage() const override { return damage_; }

 private:
  std::span<const Key> keys_;
  RowReader rows_;
  Line line_;
  std::string damage_;
};

class LibsvmFile final : public RecordFile {
 public:
  LibsvmFile(const DataFile& file, const FileHead& head)
      : text_(file, head, ""),
        has_queries_(text_of(head).find(kQueryPrefix) != std::string::npos) {}

  std::string description() const override { return "LibSVM" + text_.packing(); }
  std::vector<std::string> keys() const override {
    if (has_queries_) return {"label", "qid", "features"};
    return {"label", "features"};
  }
  std::string why_unsplittable() const override { return text_.why_unsplittable(); }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<LibsvmReader>(text_, dialect_, block, keys);
  }

 private:
  TextFile text_;
  Dialect dialect_{.has_quotes = false};
  bool has_queries_;
};

}  // namespace

bool is_libsvm(const FileHead& head) {
  const std::string text = text_of(head);
  std::string_view rest = text;
  // The head may end in the middle of a word.
  if (head.bytes.size() >= FileHead::kBytes) rest = rest.substr(0, rest.find_last_of(" \t\r\n"));
  int votes = 0;
  Line line;
  while (!rest.empty()) {
    const std::size_t end = find_line_end(rest, 0);
    const std::string_view words = without_comment(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (words.find_first_not_of(" \t") == std::string_view::npos) continue;
    if (!line.parse(words).empty()) {
      --votes;
    } else if (line.features.size() + line.query.size() > 0 &&
               line.label.size() + line.features.size() > 1) {
      ++votes;
    }
  }
  return votes > 0;
}

std::unique_ptr<RecordFile> open_libsvm(const DataFile& file, const FileHead& head,
                                        const DataSpec& /*data*/) {
  return std::make_unique<LibsvmFile>(file, head);
}

Format BuiltInFormats::libsvm() {
  return {.name = "LibSVM", .recognises = is_libsvm, .open = open_libsvm};
}

}  // namespace holdfast
