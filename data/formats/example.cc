#include "data/formats/example.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "data/formats/short_text.h"

namespace holdfast {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::length_delimited);
}

// The fields of tensorflow/core/example/{example,feature}.proto.
constexpr std::uint32_t kContextField = bytes_field(1);
constexpr std::uint32_t kFeatureListsField = bytes_field(2);
constexpr std::uint32_t kEntryNameField = bytes_field(1);
constexpr std::uint32_t kEntryValueField = bytes_field(2);
constexpr std::uint32_t kBytesListField = bytes_field(1);
constexpr std::uint32_t kFloatListField = bytes_field(2);
constexpr std::uint32_t kInt64ListField = bytes_field(3);
/// The only field of a map, of a FeatureList and of each list of values.
constexpr std::uint32_t kItemField = 1;

std::string_view take_view(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

pbf_reader reader_of(std::string_view message) { return {message.data(), message.size()}; }

/// Takes `field` off the front of `message` if it comes first and its length fits one byte, as with
/// the few bytes around most values. pbf_reader alone is a quarter slower on records of numbers.
bool take_short(std::string_view& message, std::uint32_t field, std::string_view& content) {
  if (message.size() < 2 || message[0] != static_cast<char>(field)) return false;
  const std::size_t length = static_cast<std::uint8_t>(message[1]);
  if (length >= 0x80 || length + 2 > message.size()) return false;
  content = {message.data() + 2, length};
  message.remove_prefix(length + 2);
  return true;
}

/// False unless `packed` is a whole number of floats.
bool append_packed(std::string_view packed, std::vector<float>& floats) {
  constexpr std::size_t kFewBytes = 16;
  if (packed.size() % sizeof(float) != 0) return false;
  if (packed.size() > kFewBytes) {
    const std::size_t before = floats.size();
    floats.resize(before + (packed.size() / sizeof(float)));
    std::memcpy(&floats[before], packed.data(), packed.size());
    return true;
  }
  for (std::size_t at = 0; at < packed.size(); at += sizeof(float)) {
    std::memcpy(&floats.emplace_back(), &packed[at], sizeof(float));
  }
  return true;
}

/// The library's iterators would go over each number twice.
void append_packed(std::string_view packed, std::vector<std::int64_t>& integers) {
  for (const char* at = packed.begin(); at != packed.end();) {
    integers.push_back(static_cast<std::int64_t>(protozero::decode_varint(&at, packed.end())));
  }
}

void append_texts(pbf_reader list, std::vector<std::string_view>& texts) {
  while (list.next(kItemField, pbf_wire_type::length_delimited)) texts.push_back(take_view(list));
}

bool append_floats(pbf_reader list, std::vector<float>& floats) {
  while (list.next(kItemField)) {
    if (list.wire_type() == pbf_wire_type::length_delimited) {
      if (!append_packed(take_view(list), floats)) return false;
    } else if (list.wire_type() == pbf_wire_type::fixed32) {
      floats.push_back(list.get_float());
    } else {
      list.skip();
    }
  }
  return true;
}

void append_integers(pbf_reader list, std::vector<std::int64_t>& integers) {
  while (list.next(kItemField)) {
    if (list.wire_type() == pbf_wire_type::length_delimited) {
      append_packed(take_view(list), integers);
    } else if (list.wire_type() == pbf_wire_type::varint) {
      integers.push_back(list.get_int64());
    } else {
      list.skip();
    }
  }
}

/// Of several kinds of list in a Feature the last one counts, but the steps of a sequence must all
/// be of one kind: false if they are not.
bool set_list_type(Field& field, Field::Type type) {
  if (field.type != type && field.type != Field::Type::absent) {
    if (!field.step_ends.empty()) return false;
    field.clear();
  }
  field.type = type;
  return true;
}

/// Adds the values of a Feature.
bool append_feature(std::string_view bytes, Field& field) {
  // Most are one short list of packed numbers.
  std::string_view rest = bytes;
  std::string_view list;
  std::string_view packed;
  const bool is_float = take_short(rest, kFloatListField, list);
  if ((is_float || take_short(rest, kInt64ListField, list)) && rest.empty() &&
      take_short(list, bytes_field(kItemField), packed) && list.empty()) {
    if (!set_list_type(field, is_float ? Field::Type::floats : Field::Type::integers)) return false;
    if (is_float) return append_packed(packed, field.floats);
    append_packed(packed, field.integers);
    return true;
  }

  pbf_reader feature = reader_of(bytes);
  while (feature.next()) {
    switch (feature.tag_and_type()) {
      case kBytesListField:
        if (!set_list_type(field, Field::Type::texts)) return false;
        append_texts(feature.get_message(), field.texts);
        break;
      case kFloatListField:
        if (!set_list_type(field, Field::Type::floats)) return false;
        if (!append_floats(feature.get_message(), field.floats)) return false;
        break;
      case kInt64ListField:
        if (!set_list_type(field, Field::Type::integers)) return false;
        append_integers(feature.get_message(), field.integers);
        break;
      default:
        feature.skip();
    }
  }
  return true;
}

/// Adds the values of a FeatureList.
bool append_steps(pbf_reader list, Field& field) {
  while (list.next(kItemField, pbf_wire_type::length_delimited)) {
    if (!append_feature(take_view(list), field)) return false;
    field.step_ends.push_back(static_cast<std::uint32_t>(field.size()));
  }
  return true;
}

/// Calls `visit(name, value, is_list)` for each entry of the context and of the feature lists.
/// Returns false as soon as `visit` does, or the message proves to be malformed.
template <class Visit>
bool for_each_entry(std::string_view bytes, const Visit& visit) try {
  pbf_reader example = reader_of(bytes);
  while (example.next()) {
    const bool is_list = example.tag_and_type() == kFeatureListsField;
    if (!is_list && example.tag_and_type() != kContextField) {
      example.skip();
      continue;
    }
    pbf_reader map = example.get_message();
    while (map.next(kItemField, pbf_wire_type::length_delimited)) {
      std::string_view name;
      std::string_view value;
      std::string_view rest = take_view(map);
      if (take_short(rest, kEntryNameField, name)) take_short(rest, kEntryValueField, value);
      for (pbf_reader entry = reader_of(rest); entry.next();) {
        if (entry.tag_and_type() == kEntryNameField) {
          name = take_view(entry);
        } else if (entry.tag_and_type() == kEntryValueField) {
          value = take_view(entry);
        } else {
          entry.skip();
        }
      }
      if (!visit(name, value, is_list)) return false;
    }
  }
  return true;
} catch (const protozero::exception&) {
  return false;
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
        return is_list ? append_steps(reader_of(value), field) : append_feature(value, field);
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
