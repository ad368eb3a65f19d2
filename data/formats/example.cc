#include "data/formats/example.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "data/formats/short_text.h"

namespace holdfast {
namespace {

enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

/// Walks the fields of a protobuf message.
class Message {
 public:
  explicit Message(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  /// False at the end, and at a malformed field.
  [[gnu::always_inline]] bool next() {
    if (at_ == end_) return false;
    const std::uint64_t tag = take_varint();
    field_ = tag >> 3U;
    wire_ = static_cast<Wire>(tag & 7U);
    if (wire_ == Wire::bytes) [[likely]] {
      take_bytes(take_varint());
    } else if (wire_ == Wire::varint) {
      number_ = take_varint();
    } else if (wire_ == Wire::fixed32 || wire_ == Wire::fixed64) {
      take_bytes(wire_ == Wire::fixed32 ? 4 : 8);
    } else {
      is_sound_ = false;
    }
    if (field_ == 0) is_sound_ = false;
    return is_sound_;
  }

  bool is(std::uint64_t field, Wire wire = Wire::bytes) const {
    return field_ == field && wire_ == wire;
  }
  std::string_view bytes() const { return bytes_; }
  std::uint64_t number() const { return number_; }
  bool is_sound() const { return is_sound_; }
  bool is_at_end() const { return at_ == end_; }

  [[gnu::always_inline]] std::uint64_t take_varint() {
    if (at_ != end_ && static_cast<std::uint8_t>(*at_) < 0x80) [[likely]] {
      return static_cast<std::uint8_t>(*at_++);
    }
    std::uint64_t value = 0;
    for (unsigned shift = 0; at_ != end_ && shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(*at_++);
      value |= static_cast<std::uint64_t>(byte & 0x7FU) << shift;
      if (byte < 0x80) return value;
    }
    is_sound_ = false;
    return 0;
  }

 private:
  void take_bytes(std::uint64_t count) {
    if (count > static_cast<std::uint64_t>(end_ - at_)) {
      is_sound_ = false;
      return;
    }
    bytes_ = {at_, count};
    at_ += count;
  }

  const char* at_;
  const char* end_;
  std::uint64_t field_ = 0;
  Wire wire_ = Wire::varint;
  std::string_view bytes_;
  std::uint64_t number_ = 0;
  bool is_sound_ = true;
};

bool append_texts(Message list, std::vector<std::string_view>& texts) {
  while (list.next()) {
    if (list.is(1)) texts.push_back(list.bytes());
  }
  return list.is_sound();
}

bool append_floats(Message list, std::vector<float>& floats) {
  while (list.next()) {
    if (!list.is(1) && !list.is(1, Wire::fixed32)) continue;
    const std::string_view bytes = list.bytes();
    if (bytes.size() % sizeof(float) != 0) return false;
    if (bytes.empty()) continue;
    const std::size_t before = floats.size();
    floats.resize(before + (bytes.size() / sizeof(float)));
    std::memcpy(&floats[before], bytes.data(), bytes.size());
  }
  return list.is_sound();
}

bool append_integers(Message list, std::vector<std::int64_t>& integers) {
  while (list.next()) {
    if (list.is(1, Wire::varint)) integers.push_back(static_cast<std::int64_t>(list.number()));
    if (!list.is(1)) continue;
    Message packed(list.bytes());
    while (!packed.is_at_end()) integers.push_back(static_cast<std::int64_t>(packed.take_varint()));
    if (!packed.is_sound()) return false;
  }
  return list.is_sound();
}

/// Adds the values of a Feature. Of several kinds of list the last one counts, but the steps of a
/// sequence must all be of one kind.
bool append_feature(Message feature, Field& field) {
  using enum Field::Type;
  while (feature.next()) {
    if (!feature.is(1) && !feature.is(2) && !feature.is(3)) continue;
    const Field::Type number_type = feature.is(2) ? floats : integers;
    const Field::Type type = feature.is(1) ? texts : number_type;
    if (field.type != type && field.type != absent) {
      if (!field.step_ends.empty()) return false;
      field.clear();
    }
    field.type = type;
    const Message list(feature.bytes());
    if (type == texts && !append_texts(list, field.texts)) return false;
    if (type == floats && !append_floats(list, field.floats)) return false;
    if (type == integers && !append_integers(list, field.integers)) return false;
  }
  return feature.is_sound();
}

/// Takes a field of bytes off the front of `text`, if it is field `number` and its length fits one
/// byte. That is how writers spell the few bytes around a lone value.
[[gnu::always_inline]] inline bool take_short(std::string_view& text, unsigned number,
                                              std::string_view& content) {
  if (text.size() < 2 || text[0] != static_cast<char>((number << 3U) | 2U)) return false;
  const std::size_t length = static_cast<std::uint8_t>(text[1]);
  if (length >= 0x80 || length + 2 > text.size()) return false;
  content = {text.data() + 2, length};
  text.remove_prefix(length + 2);
  return true;
}

/// A shortcut for a Feature that is one packed number, as most are. False if it is anything else.
bool set_lone_number(std::string_view feature, Field& field) {
  std::string_view list;
  std::string_view packed;
  const bool is_float = take_short(feature, 2, list);
  if (!is_float && !take_short(feature, 3, list)) return false;
  if (!feature.empty() || !take_short(list, 1, packed) || !list.empty()) return false;
  if (is_float) {
    float number = 0;
    if (packed.size() != sizeof number) return false;
    std::memcpy(&number, packed.data(), sizeof number);
    field.type = Field::Type::floats;
    field.floats.push_back(number);
    return true;
  }
  Message varints(packed);
  const auto number = static_cast<std::int64_t>(varints.take_varint());
  if (!varints.is_sound() || !varints.is_at_end()) return false;
  field.type = Field::Type::integers;
  field.integers.push_back(number);
  return true;
}

bool append_steps(Message list, Field& field) {
  while (list.next()) {
    if (!list.is(1)) continue;
    if (!append_feature(Message(list.bytes()), field)) return false;
    field.step_ends.push_back(static_cast<std::uint32_t>(field.size()));
  }
  return list.is_sound();
}

/// Calls `visit(name, value, is_list)` for each entry of the context and of the feature lists, for
/// as long as that returns true.
template <class Visit>
bool for_each_entry(std::string_view bytes, const Visit& visit) {
  Message example(bytes);
  while (example.next()) {
    if (!example.is(1) && !example.is(2)) continue;
    Message map(example.bytes());
    while (map.next()) {
      if (!map.is(1)) continue;
      std::string_view name;
      std::string_view value;
      std::string_view rest = map.bytes();
      if (take_short(rest, 1, name)) take_short(rest, 2, value);
      Message entry(rest);
      while (entry.next()) {
        if (entry.is(1)) name = entry.bytes();
        if (entry.is(2)) value = entry.bytes();
      }
      if (!entry.is_sound() || !visit(name, value, example.is(2))) return false;
    }
    if (!map.is_sound()) return false;
  }
  return example.is_sound();
}

constexpr std::size_t kEndingBytes = 8;

/// Names are short, and tend to differ at their ends.
[[gnu::always_inline]] inline std::uint64_t ending_of(std::string_view name) {
  name.remove_prefix(name.size() - std::min(name.size(), kEndingBytes));
  return name.empty() ? 0 : short_text_bits(name);
}

}  // namespace

std::size_t ExampleParser::slot_of(std::string_view name) const {
  const std::uint64_t ending = ending_of(name);
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = ((ending + name.size()) * 0x9E3779B97F4A7C15U) >> std::countl_zero(mask);
  for (; slots_[at].key != keys_.size(); at = (at + 1) & mask) {
    if (slots_[at].ending != ending) continue;
    const std::string& known = keys_[slots_[at].key].name;
    if (known.size() == name.size() && (name.size() <= kEndingBytes || known == name)) break;
  }
  return at;
}

ExampleParser::ExampleParser(std::span<const Key> keys)
    : keys_(keys), slots_(std::bit_ceil((4 * keys.size()) + 2), {.key = keys.size()}) {
  for (std::size_t i = 0; i < keys.size(); ++i) {
    Slot& slot = slots_[slot_of(keys[i].name)];
    if (slot.key < i) {
      repeated_.push_back(i);
    } else {
      slot = {.key = i, .ending = ending_of(keys[i].name)};
    }
  }
}

[[gnu::flatten]] bool ExampleParser::parse(std::string_view message, Record& record) {
  record.reset(keys_.size());
  const bool is_sound =
      for_each_entry(message, [&](std::string_view name, std::string_view value, bool is_list) {
        const std::size_t index = find(name);
        if (index == keys_.size()) return true;
        Field& field = record.fields[index];
        if (field.type != Field::Type::absent || !field.step_ends.empty()) field.clear();
        if (is_list) return append_steps(Message(value), field);
        return set_lone_number(value, field) || append_feature(Message(value), field);
      });
  for (const std::size_t i : repeated_) record.fields[i] = record.fields[find(keys_[i].name)];
  return is_sound;
}

void list_keys(std::string_view message, ExampleKeys& keys) {
  for_each_entry(message, [&](std::string_view name, std::string_view /*value*/, bool is_list) {
    if (!keys.names.contains(name)) keys.names.emplace(name);
    keys.has_lists |= is_list;
    return true;
  });
}

}  // namespace holdfast
