#include "data/features/field_hash.h"

#include <fmt/format.h>

#include <cmath>

#include "core/base/hash.h"
#include "data/features/spelling.h"

namespace holdfast {
namespace {

template <class Number>
RandomKey with_numbers(RandomKey hash, const std::vector<Number>& numbers) {
  return numbers.empty() ? hash : hash.with(hash_bytes(std::as_bytes(std::span(numbers))));
}

/// Whether a key takes doubles may change as statistics are learnt, and the hash must not.
template <class Number>
RandomKey with_rounded(RandomKey hash, const std::vector<Number>& numbers) {
  if constexpr (std::is_same_v<Number, float>) {
    return with_numbers(hash, numbers);
  } else {
    return with_numbers(hash, std::vector<float>(numbers.begin(), numbers.end()));
  }
}

RandomKey with_text(RandomKey hash, std::string_view text) {
  if (text.empty() || is_plain_word(text)) return hash.with(text);
  std::string scratch;
  return hash.with(canonical_spelling(text, scratch));
}

template <class Number>
RandomKey with_values(RandomKey hash, const std::vector<Number>& numbers, Key::Use use) {
  if (numbers.size() == 1 && std::isnan(numbers.front())) return hash.with(std::size_t{0});
  hash = hash.with(numbers.size());
  if (use == Key::Use::number) return with_rounded(hash, numbers);
  for (const Number number : numbers) hash = with_text(hash, fmt::to_string(number));
  return hash;
}

}  // namespace

RandomKey with_field(RandomKey hash, const Field& field, Key::Use use) {
  if (field.is_sparse || field.type == Field::Type::bytes || use == Key::Use::image) {
    return with_exact_field(hash, field);
  }
  if (field.type == Field::Type::floats) return with_values(hash, field.floats, use);
  if (field.type == Field::Type::doubles) return with_values(hash, field.doubles, use);
  if (field.type == Field::Type::integers) return with_values(hash, field.integers, use);
  hash = hash.with(field.texts.size());
  for (const std::string_view text : field.texts) hash = with_text(hash, text);
  return hash;
}

RandomKey with_exact_field(RandomKey hash, const Field& field) {
  hash = with_numbers(hash.with(field.size()), field.floats);
  hash = with_rounded(hash, field.doubles);
  hash = with_numbers(hash, field.integers);
  hash = with_numbers(hash, field.indices);
  for (const std::string_view text : field.texts) hash = hash.with(text);
  return hash;
}

}  // namespace holdfast
