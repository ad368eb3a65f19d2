#include "data/features/gap_learner.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostKept = 4 << 20;
constexpr std::size_t kFewestKept = 16;

}  // namespace

GapLearner::GapLearner(FeatureSpec& feature, std::size_t first_key, std::size_t pieces)
    : feature_(feature),
      packer_(make_number_packer(feature, false)),
      first_key_(first_key),
      keys_(keys_of(feature).size()),
      places_(last_extent(std::get<NumberFeature>(feature.kind))),
      most_kept_(std::max(kMostKept / (pieces * places_), kFewestKept)),
      pieces_(pieces) {}

void GapLearner::note(std::size_t piece, const Record& record) {
  Piece& notes = pieces_[piece];
  std::vector<double>& values = notes.scratch;
  if (!packer_->read_raw(std::span(record.fields).subspan(first_key_, keys_), values)) return;
  notes.places.resize(places_);
  const RandomKey lots(piece);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    Place& place = notes.places[i % places_];
    place.sum += values[i];
    ++place.count;
    place.least = std::min(place.least, values[i]);
    place.most = std::max(place.most, values[i]);
    if (feature_.on_missing.action != OnMissing::Action::median) continue;
    const auto level = static_cast<std::uint32_t>(std::countr_zero(lots.bits(notes.values++)));
    if (level >= place.level) place.kept.push_back({.value = values[i], .level = level});
    if (place.kept.size() <= most_kept_) continue;
    ++place.level;
    std::erase_if(place.kept, [&](const Kept& kept) { return kept.level < place.level; });
  }
}

double GapLearner::fill_of(std::size_t place) const {
  Place all;
  for (const Piece& piece : pieces_) {
    if (piece.places.empty()) continue;
    const Place& own = piece.places[place];
    all.sum += own.sum;
    all.count += own.count;
    all.least = std::min(all.least, own.least);
    all.most = std::max(all.most, own.most);
    all.level = std::max(all.level, own.level);
    all.kept.insert(all.kept.end(), own.kept.begin(), own.kept.end());
  }
  if (all.count == 0) {
    const std::vector<Key> keys = keys_of(feature_);
    throw InputError(printable(fmt::format(
        "{} has no value in the training rows that were read, so "
        "features.{}.on_missing has nothing to go by: leave it out, or fill it with a number",
        in_quotes(keys[place * keys.size() / places_].name), feature_.name)));
  }
  std::erase_if(all.kept, [&](const Kept& kept) { return kept.level < all.level; });
  if (all.kept.empty()) {
    // The sum's rounding must not make a constant vary, or normalising would magnify it.
    return std::clamp(all.sum / static_cast<double>(all.count), all.least, all.most);
  }
  std::ranges::sort(all.kept, {}, &Kept::value);
  const std::size_t size = all.kept.size();
  return (all.kept[(size - 1) / 2].value + all.kept[size / 2].value) / 2;
}

void GapLearner::conclude() {
  std::vector<double> fills;
  fills.reserve(places_);
  for (std::size_t place = 0; place < places_; ++place) {
    const double fill = fill_of(place);
    fills.push_back(is_in_doubles(feature_) ? fill : static_cast<float>(fill));
  }
  if (!feature_.learnt) feature_.learnt.emplace();
  feature_.learnt->fills = std::move(fills);
  if (feature_.learnt->scales.empty() &&
      std::get<NumberFeature>(feature_.kind).normalize == Normalize::none) {
    feature_.learnt->offsets.assign(places_, 0);
    feature_.learnt->scales.assign(places_, 1);
  }
}

}  // namespace holdfast
