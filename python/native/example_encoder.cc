#include "python/native/example_encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/job/value.h"

namespace holdfast {
namespace {

constexpr std::string_view kDigestKey = "holdfast/digest";

/// The numbers are the fields of tensorflow/core/example/feature.proto.
void add_feature(protozero::pbf_writer& features, std::string_view name, const Field& field) {
  protozero::pbf_writer entry(features, 1);
  entry.add_bytes(1, name.data(), name.size());
  if (field.size() == 0) return;
  protozero::pbf_writer feature(entry, 2);
  if (field.type == Field::Type::texts) {
    protozero::pbf_writer list(feature, 1);
    for (const std::string_view text : field.texts) list.add_bytes(1, text.data(), text.size());
  } else if (field.type == Field::Type::floats) {
    protozero::pbf_writer(feature, 2).add_packed_float(1, field.floats.begin(), field.floats.end());
  } else {
    protozero::pbf_writer(feature, 3)
        .add_packed_int64(1, field.integers.begin(), field.integers.end());
  }
}

template <class Number>
void append_raw(Number number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

/// As data/formats/tfrecord_frame.h describes it.
void append_frame(std::string_view payload, std::string& bytes) {
  const std::size_t start = bytes.size();
  append_raw(std::uint64_t{payload.size()}, bytes);
  append_raw(masked_crc(std::string_view(bytes).substr(start)), bytes);
  bytes += payload;
  append_raw(masked_crc(payload), bytes);
}

std::optional<std::int64_t> integer_spelt(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return fmt::format_int(number).c_str() == text ? std::optional(number) : std::nullopt;
}

}  // namespace

ExampleEncoder::ExampleEncoder(const MemoryTable& table, const Job& job)
    : table_(table),
      keys_(table_keys(job)),
      reader_(table.read(keys_, Passthroughs::absent)),
      rows_left_(table.rows()) {
  std::map<std::string, std::vector<std::size_t>> readers;
  std::map<std::string, std::string> spellings;
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    const std::string& name = keys_[i].name;
    std::vector<std::size_t>& places = readers[name];
    const MemoryColumn* column = table.column(name);
    if (column == nullptr || keys_[i].use == Key::Use::text) continue;
    places.push_back(i);
    // The check for leaks would take them for two columns.
    const std::string& other = spellings.emplace(column->name, name).first->second;
    if (other == name) continue;
    throw InputError(printable(
        fmt::format("the job reads column {} of {} as both {} and {}; spell it one way",
                    in_quotes(column->name), table.name(), in_quotes(other), in_quotes(name))));
  }
  for (auto& [name, places] : readers) entries_.push_back({name, std::move(places)});
}

void ExampleEncoder::append_row(std::optional<std::uint64_t> digest, std::string& bytes) {
  reader_->next(record_);
  --rows_left_;
  example_.clear();
  {
    protozero::pbf_writer example(example_);
    protozero::pbf_writer features(example, 1);
    for (const Entry& entry : entries_) add_feature(features, entry.name, field_for(entry));
    if (is_done() && digest) {
      add_feature(
          features, kDigestKey,
          {.type = Field::Type::integers, .integers = {static_cast<std::int64_t>(*digest)}});
    }
  }
  append_frame(example_, bytes);
}

const Field& ExampleEncoder::field_for(const Entry& entry) {
  const Field* numbers = nullptr;
  const Field* texts = nullptr;
  bool are_ids = false;
  bool agree = true;
  for (const std::size_t key : entry.keys) {
    const Field& field = record_.fields[key];
    if (field.type == Field::Type::floats) numbers = &field;
    if (field.type != Field::Type::texts) continue;
    agree &= texts == nullptr || texts->texts == field.texts;
    are_ids |= keys_[key].use == Key::Use::id;
    texts = &field;
  }
  merged_.clear();
  if (texts == nullptr) return numbers != nullptr ? *numbers : merged_;
  if (agree && numbers == nullptr) return *texts;
  if (agree && merge(*numbers, *texts, are_ids)) return merged_;
  throw InputError(printable(fmt::format(
      "{}: column {} is read in two ways, and no one form of its value {} serves both. Copy the "
      "column under another name for one of them",
      reader_->place(), in_quotes(table_.column(entry.name)->name),
      in_quotes(texts->texts.front()))));
}

bool ExampleEncoder::merge(const Field& numbers, const Field& texts, bool are_ids) {
  merged_.type = Field::Type::integers;
  for (const std::string_view text : texts.texts) {
    if (const auto number = integer_spelt(text)) merged_.integers.push_back(*number);
  }
  const auto rounded = [](std::int64_t number) { return static_cast<float>(number); };
  if (std::ranges::equal(merged_.integers, numbers.floats, {}, rounded)) return true;

  merged_ = numbers;
  const auto spelt = [](float number) {
    return std::isnan(number) ? "" : fmt::format("{}", number);
  };
  return !are_ids && std::ranges::equal(numbers.floats, texts.texts, {}, spelt);
}

}  // namespace holdfast
