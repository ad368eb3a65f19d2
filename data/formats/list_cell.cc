#include "data/formats/list_cell.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "data/formats/numbers.h"

namespace holdfast {
namespace {

constexpr std::string_view kListSpaces = " \t\r\n";

template <class Real>
std::optional<Real> list_number(std::string_view text) {
  Real number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

class ListCellParser {
 public:
  /// What an item without quotes may be.
  enum class Bare : std::uint8_t { literal, word };

  /// `cell` begins with a bracket or a brace.
  ListCellParser(std::string_view cell, Bare bare)
      : rest_(cell), open_(cell.front()), close_(open_ == '[' ? ']' : '}'), bare_(bare) {}

  std::optional<ListCell> parse() && {
    bool follows_item = false;
    do {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(kListSpaces), rest_.size()));
      if (take(',')) {
        if (!std::exchange(follows_item, false)) return std::nullopt;
      } else if (take(open_)) {
        open_list();
        follows_item = false;
      } else if (take(close_)) {
        close_list();
        follows_item = true;
      } else {
        follows_item = take_item();
        if (!follows_item) return std::nullopt;
        count_item();
      }
    } while (depth_ > 0);
    const bool has_only_dots = list_.is_abridged && list_.items.empty();
    return rest_.empty() && !has_only_dots ? std::optional(std::move(list_)) : std::nullopt;
  }

 private:
  /// The lists at one depth.
  struct Level {
    /// Of the one that is open.
    std::size_t length = 0;
    std::optional<std::size_t> first_length;
  };

  void open_list() {
    if (depth_ > 0) ++levels_[depth_ - 1].length;
    if (depth_ == levels_.size()) levels_.emplace_back();
    levels_[depth_++].length = 0;
  }

  void close_list() {
    Level& level = levels_[--depth_];
    if (depth_ > 0 && list_.innermost == 0) list_.innermost = list_.items.size();
    if (depth_ == 1) list_.step_ends.push_back(static_cast<std::uint32_t>(list_.items.size()));
    if (depth_ == 1 && level.length == 0) return;
    if (!level.first_length) level.first_length = level.length;
    list_.is_ragged |= level.first_length != level.length;
  }

  void count_item() {
    ++levels_[depth_ - 1].length;
    if (!item_depth_) item_depth_ = depth_;
    list_.is_ragged |= item_depth_ != depth_;
  }

  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool take_item() {
    if (bare_ == Bare::word) return rest_.starts_with('"') ? take_quoted() : take_word();
    // NumPy's scalars print their types: np.int64(7).
    const std::size_t call = rest_.starts_with("np.") ? rest_.find('(') : std::string_view::npos;
    const bool is_wrapped = call != std::string_view::npos;
    if (is_wrapped) rest_.remove_prefix(call + 1);
    const std::string_view text = rest_.substr(rest_.starts_with('b') ? 1 : 0);
    const bool is_quoted = text.starts_with('"') || text.starts_with('\'');
    return (is_quoted ? take_quoted() : take_literal()) && (!is_wrapped || take(')'));
  }

  std::string_view take_until(std::string_view ends) {
    const std::string_view text = rest_.substr(0, rest_.find_first_of(ends));
    rest_.remove_prefix(text.size());
    return text;
  }

  bool take_word() {
    const std::array ends{',', open_, close_};
    const std::string_view word = take_until({ends.data(), ends.size()});
    list_.items.emplace_back(word == "NULL" || word == "null" ? "" : word);
    return !rest_.empty() && rest_.front() != open_;
  }

  bool take_literal() {
    constexpr std::array<std::string_view, 6> kNulls{"None", "null", "NULL", "nan", "NaN", "<NA>"};
    constexpr std::array<std::string_view, 4> kFlags{"True", "False", "true", "false"};
    const std::string_view text = take_until(" \t\r\n,)]}");
    if (text == "...") {
      list_.is_abridged = true;
    } else if (std::ranges::count(kNulls, text) > 0) {
      list_.items.emplace_back();
    } else if (const std::optional<double> number = list_number<double>(text)) {
      // NumPy pads floats: [1. 2.5], [1.50e+03 2.25e+00]. PostgreSQL's bare items may be codes.
      const bool is_float = open_ == '[' && text.find('.') != std::string_view::npos;
      list_.items.push_back(is_float ? fmt::to_string(*number) : std::string(text));
    } else if (std::ranges::count(kFlags, text) > 0) {
      list_.items.emplace_back(text);
    } else {
      return false;
    }
    return true;
  }

  bool take_quoted() {
    const bool is_bytes = take('b');
    const std::array ends{rest_.front(), '\\'};
    rest_.remove_prefix(1);
    std::string& text = list_.items.emplace_back();
    do {
      text += take_until({ends.data(), ends.size()});
      if (take(ends[0])) return rest_.find_first_of(" \t\r\n,)]}") == 0;
    } while (take('\\') && take_escape(is_bytes, text));
    return false;
  }

  bool take_escape(bool is_bytes, std::string& text) {
    constexpr std::string_view kLetters = "\\'\"/bfnrt";
    constexpr std::string_view kMeanings = "\\'\"/\b\f\n\r\t";
    for (std::size_t i = 0; i < kLetters.size(); ++i) {
      if (!take(kLetters[i])) continue;
      text += kMeanings[i];
      return true;
    }
    std::optional<std::int32_t> code = take_code();
    if (code && is_bytes) {
      text += static_cast<char>(*code);
      return true;
    }
    // JSON writes a character beyond 16 bits as two surrogates.
    if (code >= 0xD800 && code < 0xDC00 && take('\\')) {
      const std::int32_t low = take_code().value_or(0);
      if (low >= 0xDC00 && low < 0xE000) code = 0x10000 + ((*code - 0xD800) << 10) + (low - 0xDC00);
    }
    if (!code || !utf8proc_codepoint_valid(*code)) return false;
    std::array<utf8proc_uint8_t, 4> bytes{};
    text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(*code, bytes.data()));
    return true;
  }

  /// What follows the backslash of \xF6, \u00F6 or \U000000F6.
  std::optional<std::int32_t> take_code() {
    const std::size_t size = take('x') ? 2 : take('u') ? 4 : take('U') ? 8 : 0;
    if (size == 0 || rest_.size() < size) return std::nullopt;
    const std::string_view digits = rest_.substr(0, size);
    rest_.remove_prefix(size);
    std::uint32_t code = 0;
    if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end()) {
      return std::nullopt;
    }
    return static_cast<std::int32_t>(code);
  }

  std::string_view rest_;
  char open_;
  char close_;
  Bare bare_;
  std::size_t depth_ = 0;
  std::vector<Level> levels_;
  std::optional<std::size_t> item_depth_;
  ListCell list_;
};

template <class Real>
bool convert_list_items(const ListCell& list, std::vector<Real>& numbers) {
  for (const std::string& item : list.items) {
    std::optional<Real> number =
        item.empty() ? std::numeric_limits<Real>::quiet_NaN() : list_number<Real>(item);
    if (!number) number = parse_cell(item, DecimalMark::point);
    if (!number) return false;
    numbers.push_back(*number);
  }
  return true;
}

}  // namespace

std::optional<ListCell> parse_list_cell(std::string_view cell, bool is_expected) {
  cell.remove_prefix(std::min(cell.find_first_not_of(kListSpaces), cell.size()));
  if (!cell.starts_with('[') && !(is_expected && cell.starts_with('{'))) return std::nullopt;
  cell = cell.substr(0, cell.find_last_not_of(kListSpaces) + 1);
  std::optional<ListCell> list = ListCellParser(cell, ListCellParser::Bare::literal).parse();
  return list || !is_expected ? list : ListCellParser(cell, ListCellParser::Bare::word).parse();
}

bool read_number_list(std::string_view cell, const Key& key, Field& field) {
  std::optional<ListCell> list = parse_list_cell(cell, true);
  if (!list || list->is_abridged || list->is_ragged) return false;
  if (key.innermost > 0 && list->innermost > 0 &&
      std::cmp_not_equal(list->innermost, key.innermost))
    return false;
  field.clear();
  field.type = key.takes_doubles ? Field::Type::doubles : Field::Type::floats;
  field.step_ends = std::move(list->step_ends);
  return key.takes_doubles ? convert_list_items(*list, field.doubles)
                           : convert_list_items(*list, field.floats);
}

}  // namespace holdfast
