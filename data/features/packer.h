#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "data/features/spelling.h"
#include "data/record.h"

namespace holdfast {

/// Prepared values, packed end to end. Most are floats, so the rest is stored in floats' bits.
using Words = std::vector<float>;

inline void put_number(Words& words, std::uint32_t number) {
  words.push_back(std::bit_cast<float>(number));
}
void put_text(Words& words, std::string_view text);

// Both move `at` past what they return.
inline std::uint32_t take_number(const float*& at) { return std::bit_cast<std::uint32_t>(*at++); }
std::string_view take_text(const float*& at);

/// Why a record does not give a feature.
struct Flaw {
  /// Which of the feature's keys is at fault.
  std::size_t key = 0;
  /// Follows the key's name. Empty if its value is missing.
  std::string complaint;
};

/// Checks and prepares one feature's values. Any thread may use it. It packs
/// - a number: its floats, for a sequence after the number of steps;
/// - a class: its number;
/// - ids: what `take_ids` takes;
/// - boxes: what `take_boxes` takes;
/// - an image: its encoded bytes, as text;
/// - a passthrough: the type of its Cell, and the value as text.
class Packer {
 public:
  virtual ~Packer() = default;

  /// `fields` are the feature's. After a flaw, `words` may have grown by anything.
  virtual std::optional<Flaw> pack(std::span<const Field> fields, Words& words) const = 0;
};

/// Until its statistics are learnt, a number is not normalised. `feature` must outlive the result.
/// Throws InputError if two of a feature's classes are spellings of one value.
std::unique_ptr<Packer> make_packer(const FeatureSpec& feature, bool is_weight);

/// Whether the feature is a number that a cross-entropy needs to lie from 0 to 1.
bool needs_probabilities(const Job& job, const FeatureSpec& feature);
/// Returns the feature's `packer`, made to refuse other values if it `needs_probabilities`.
std::unique_ptr<Packer> checking_probabilities(const Job& job, const FeatureSpec& feature,
                                               std::unique_ptr<Packer> packer);

/// The floats in one step of a sequence, or in all of any other number.
std::size_t step_width(const NumberFeature& number);
/// How many offsets and scales normalising needs.
std::size_t last_extent(const NumberFeature& number);

}  // namespace holdfast
