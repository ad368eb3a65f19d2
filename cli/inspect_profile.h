#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/format.h"

namespace holdfast {

/// What one key holds, in the records that it was shown.
struct KeyProfile {
  enum class Kind : std::uint8_t { empty, integers, floats, text, bytes, image };
  static constexpr std::size_t kMostDistinct = 1000;

  /// `field` was read as a category, so a table's numbers are still text.
  void add(const Field& field);

  Kind kind() const;
  bool is_numeric() const { return kind() == Kind::integers || kind() == Kind::floats; }
  bool is_scalar() const { return most_values == 1 && !is_sparse && !is_sequence; }
  /// Records in which it has no value, or one that is no finite number among numbers.
  std::uint64_t missing() const;

  Key key;
  /// If the file says it.
  std::optional<Shape> shape;
  /// The cells of a table may be numbers in writing.
  bool is_of_table = false;

  std::uint64_t records = 0;
  std::uint64_t absent = 0;
  std::uint64_t not_finite = 0;
  std::size_t fewest_values = std::numeric_limits<std::size_t>::max();
  std::size_t most_values = 0;
  bool is_sequence = false;
  /// How many values the steps of a sequence have.
  std::set<std::size_t> step_widths;
  bool is_sparse = false;
  std::uint64_t lowest_index = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t highest_index = 0;

  std::uint64_t numbers = 0;
  bool has_fractions = false;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  /// Texts that are no numbers, and those of them that commonly stand for a missing one.
  std::uint64_t words = 0;
  std::uint64_t placeholders = 0;
  std::set<std::string, std::less<>> placeholder_words;
  /// Words such as "1,200.5" and "3 mm", and the first of them.
  std::uint64_t dressed_numbers = 0;
  std::string first_dressed;
  bool has_bytes = false;
  /// Of texts and of lone numbers, as far as kMostDistinct.
  std::set<std::string, std::less<>> distinct;
  /// Values that were among those already.
  std::uint64_t repeats = 0;

  /// Of the first image, with the most channels of any.
  std::optional<ImageFeature> image;
  bool has_other_sizes = false;
  std::uint64_t images = 0;

 private:
  void add_distinct(std::string_view value);
  void add_number(double number);
  void add_text(std::string_view text);
  void add_image(std::string_view bytes);
};

/// What to write in a job file to read such records.
struct Proposal {
  /// For `data.missing`.
  std::vector<std::string> missing;
  /// The lines of `[features]`.
  std::vector<std::string> features;
};

/// `lone_name` is for the key of a file that has only one, and answers to any name.
Proposal propose_features(std::span<const KeyProfile> profiles, std::string_view lone_name);

/// As a TOML string.
std::string toml_quoted(std::string_view text);

}  // namespace holdfast
