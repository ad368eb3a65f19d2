#include "data/features/entries.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/base/copy.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/model_schema.h"
#include "core/job/references.h"
#include "core/job/value.h"
#include "data/features/box_packer.h"
#include "data/features/id_packer.h"
#include "data/features/image.h"
#include "data/parallel.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostDecodedFloats = (512 << 20) / sizeof(float);
constexpr std::size_t kLeastDeferredFloats = 4096;

bool is_image_feature(const FeatureSpec& feature) {
  return std::holds_alternative<ImageFeature>(feature.kind);
}

/// Among the job's images, the place of the one in which a detector is to find these boxes; or 0.
std::size_t image_marked_by(const FeatureSpec& boxes, const Job& job) {
  const std::vector<LossSpec> losses = all_losses(job.model);
  const auto loss = std::ranges::find(losses, boxes.name, &LossSpec::target);
  if (loss == losses.end()) return 0;
  const std::set<std::string> inputs = ancestors_of(job.model, loss->input);
  std::size_t place = 0;
  for (const FeatureSpec& feature : job.features) {
    if (!is_image_feature(feature)) continue;
    if (inputs.contains(feature.name)) return place;
    ++place;
  }
  return 0;
}

void put_kind(Words& words, EntryKind kind) { put_number(words, static_cast<std::uint32_t>(kind)); }

void put_damage(Words& words, std::string_view place, std::string_view what) {
  put_kind(words, EntryKind::damaged);
  put_text(words, printable(fmt::format("{}: {}", place, what)));
}

/// Two sequence features that a layer joins step by step, so that they must be equally long.
struct JoinedSequences {
  std::string layer;
  std::string first;
  std::string second;
};

bool ends_sequence(const LayerSpec& layer) {
  return std::visit(
      [](const auto& spec) {
        if constexpr (requires { spec.return_sequences; }) return !spec.return_sequences;
        return false;
      },
      layer.kind);
}

std::vector<JoinedSequences> joined_sequences(const Job& job) {
  // For each name of a sequence, the feature whose lengths it has.
  std::map<std::string, std::string> origins;
  for (const FeatureSpec& feature : job.features) {
    const auto* number = std::get_if<NumberFeature>(&feature.kind);
    if (number != nullptr && number->is_sequence()) origins[feature.name] = feature.name;
  }
  std::vector<JoinedSequences> joined;
  for (const LayerSpec& layer : job.model.layers) {
    if (ends_sequence(layer)) continue;
    for (const std::string& input : layer.inputs) {
      const auto origin = origins.find(input);
      if (origin == origins.end()) continue;
      const std::string& first = origins.emplace(layer.name, origin->second).first->second;
      if (first != origin->second) joined.push_back({layer.name, first, origin->second});
    }
  }
  return joined;
}

}  // namespace

bool skips(const Flaw& flaw, const FeatureSpec& feature) {
  return flaw.complaint.empty() && feature.on_missing.action == OnMissing::Action::skip;
}

std::string explain(const Flaw& flaw, const FeatureSpec& feature, std::span<const Key> keys) {
  const std::string key = in_quotes(keys[flaw.key].name);
  if (!flaw.complaint.empty()) return fmt::format("{} {}", key, flaw.complaint);
  if (skips(flaw, feature)) return key + " has no value";
  return fmt::format("{} has no value, and features.{}.on_missing does not say what to do", key,
                     feature.name);
}

EntryWriter::EntryWriter(const Job& job) {
  std::size_t keys = 0;
  for (const FeatureSpec& feature : job.features) {
    parts_.push_back(
        {.feature = &feature,
         .packer = checking_probabilities(
             job, feature, make_packer(feature, feature.name == job.model.loss.weight)),
         .first_key = keys,
         .keys = keys_of(feature)});
    keys += parts_.back().keys.size();
    has_images_ |= is_image_feature(feature);
  }
  // A column that is copied to predictions may have the name of a feature, and then comes in the
  // job's order.
  std::ranges::sort(parts_, {}, [](const Part& part) {
    return std::tuple(!is_image_feature(*part.feature), part.feature->name, part.feature);
  });
  const auto place_of = [&](const std::string& name) {
    const auto is_it = [&](const Part& part) { return part.feature->name == name; };
    return static_cast<std::size_t>(std::ranges::find_if(parts_, is_it) - parts_.begin());
  };
  for (const JoinedSequences& joined : joined_sequences(job)) {
    joins_.push_back({joined.layer, place_of(joined.first), place_of(joined.second)});
  }
}

std::string EntryWriter::complaint_of_lengths(const Words& words,
                                              std::span<const std::size_t> starts) const {
  const auto steps = [&](std::size_t part) {
    const float* at = &words[starts[part]];
    return take_number(at);
  };
  for (const Join& join : joins_) {
    if (steps(join.first) == steps(join.second)) continue;
    return fmt::format("features.{} has {} and features.{} has {}, but layer {} joins them",
                       parts_[join.first].feature->name, counted(steps(join.first), "step"),
                       parts_[join.second].feature->name, steps(join.second),
                       in_quotes(join.layer));
  }
  return {};
}

void EntryWriter::write(RecordReader::Found found, const Record& record, const RecordReader& reader,
                        Words& words) const {
  if (found == RecordReader::Found::damage)
    return put_damage(words, reader.place(), reader.damage());
  const std::size_t start = words.size();
  put_kind(words, EntryKind::example);
  if (has_images_) put_text(words, reader.place());

  // One feature's reason to skip the record excuses what is wrong with the others.
  std::string complaint;
  std::size_t flawed_key = 0;
  std::vector<std::size_t> starts;
  for (const Part& part : parts_) {
    if (!joins_.empty()) starts.push_back(words.size());
    const auto fields = std::span(record.fields).subspan(part.first_key, part.keys.size());
    const std::optional<Flaw> flaw = part.packer->pack(fields, words);
    if (!flaw) continue;
    if (record.is_blank || skips(*flaw, *part.feature)) {
      words.resize(start);
      return put_kind(words, EntryKind::missing);
    }
    if (!complaint.empty()) continue;
    complaint = explain(*flaw, *part.feature, part.keys);
    flawed_key = part.first_key + flaw->key;
  }
  if (complaint.empty()) complaint = complaint_of_lengths(words, starts);
  if (complaint.empty()) return;
  words.resize(start);
  put_damage(words, reader.place_of(flawed_key), complaint);
}

EntryReader::EntryReader(const Job& job, bool defers) {
  for (std::size_t column = 0; column < job.features.size(); ++column) {
    Part part{.feature = &job.features[column], .column = column, .width = 0};
    if (const auto* number = std::get_if<NumberFeature>(&part.feature->kind)) {
      part.width = step_width(*number);
      part.is_deferred = defers && !number->is_sequence() && part.width >= kLeastDeferredFloats;
    }
    if (std::holds_alternative<IdFeature>(part.feature->kind)) {
      part.width = field_count(*part.feature);
    }
    if (const auto* image = std::get_if<ImageFeature>(&part.feature->kind)) {
      part.width = std::size_t{image->height} * image->width * image->channels;
      pixel_count_ += part.width;
    }
    if (is_boxes(*part.feature)) part.image = image_marked_by(*part.feature, job);
    (is_image_feature(*part.feature) ? images_ : others_).push_back(part);
  }
}

void EntryReader::clear(Batch& batch) {
  batch.size = 0;
  batch.columns.resize(images_.size() + others_.size());
  for (const Part& part : images_) batch.columns[part.column].numbers.clear();
  for (Part& part : others_) {
    // Deferred numbers are overwritten, since growing again would first fill them with zeros.
    if (!part.is_deferred) batch.columns[part.column].numbers.clear();
    part.uncopied.clear();
  }
  for (Column& column : batch.columns) {
    column.lengths.clear();
    column.ids.clear();
    column.classes.clear();
    column.cells.clear();
    column.boxes.clear();
    column.frames.clear();
  }
  batch.omitted = {};
  batch.gaps.clear();
  batch.damage.clear();
}

void EntryReader::reserve(Batch& batch, std::size_t examples) const {
  for (const Part& part : others_) {
    if (!std::holds_alternative<NumberFeature>(part.feature->kind)) continue;
    batch.columns[part.column].numbers.reserve(examples * part.width);
  }
}

EntryKind EntryReader::open(const float* entry, bool will_last) {
  rest_ = entry;
  const auto kind = static_cast<EntryKind>(take_number(rest_));
  if (kind == EntryKind::damaged) damage_ = take_text(rest_);
  if (kind != EntryKind::example || images_.empty()) return kind;
  return decode_images(entry, will_last) ? kind : EntryKind::damaged;
}

bool EntryReader::decode_images(const float* entry, bool will_last) {
  const std::string_view place = take_text(rest_);
  files_ = rest_;
  if (const auto known = decoded_.find(entry); known != decoded_.end()) {
    for (std::size_t i = 0; i < images_.size(); ++i) take_text(rest_);
    opened_images_ = &known->second;
    return true;
  }
  scratch_.pixels.resize(pixel_count_);
  scratch_.placements.clear();
  std::span<float> room = scratch_.pixels;
  for (const Part& part : images_) {
    try {
      scratch_.placements.push_back(decode_image(
          take_text(rest_), std::get<ImageFeature>(part.feature->kind), room.first(part.width)));
    } catch (const InputError& error) {
      damage_ =
          printable(fmt::format("{}: features.{}: {}", place, part.feature->name, error.what()));
      return false;
    }
    room = room.subspan(part.width);
  }
  opened_images_ = &scratch_;
  if (will_last && (decoded_.size() + 1) * pixel_count_ <= kMostDecodedFloats) {
    decoded_.emplace(entry, scratch_);
  }
  return true;
}

void EntryReader::append_images(Batch& batch) const {
  const float* pixels = opened_images_->pixels.data();
  const float* files = files_;
  auto placement = opened_images_->placements.begin();
  for (const Part& part : images_) {
    Column& column = batch.columns[part.column];
    column.numbers.insert(column.numbers.end(), pixels, pixels + part.width);
    pixels += part.width;
    column.frames.push_back(placement++->frame);
    const std::string_view file = take_text(files);
    if (std::get<ImageFeature>(part.feature->kind).keep_files) {
      column.cells.push_back({.type = Cell::Type::text, .value = std::string(file)});
    }
  }
}

void EntryReader::append_boxes(const float*& at, const Part& part, Batch& batch) const {
  Column& column = batch.columns[part.column];
  take_boxes(at, column, batch.omitted);
  if (images_.empty()) return;
  for (LabelledBox& object : std::span(column.boxes).last(column.lengths.back())) {
    object.box = turned(object.box, opened_images_->placements[part.image].orientation);
  }
}

void EntryReader::append(Batch& batch) {
  if (!images_.empty()) append_images(batch);
  const float* at = rest_;
  for (Part& part : others_) {
    Column& column = batch.columns[part.column];
    if (part.is_deferred) {
      part.uncopied.push_back(std::exchange(at, at + part.width));
    } else if (const auto* number = std::get_if<NumberFeature>(&part.feature->kind)) {
      const std::size_t steps =
          number->is_sequence() ? column.lengths.emplace_back(take_number(at)) : 1;
      column.numbers.insert(column.numbers.end(), at, at + (steps * part.width));
      at += steps * part.width;
    } else if (const auto* ids = std::get_if<IdFeature>(&part.feature->kind)) {
      take_ids(at, part.width, column);
      if (ids->keep_values) take_id_values(at, column);
    } else if (std::holds_alternative<ClassFeature>(part.feature->kind)) {
      column.classes.push_back(static_cast<std::int32_t>(take_number(at)));
    } else if (is_boxes(*part.feature)) {
      append_boxes(at, part, batch);
    } else {
      column.cells.push_back(
          {.type = static_cast<Cell::Type>(take_number(at)), .value = std::string(take_text(at))});
    }
  }
  ++batch.size;
}

void EntryReader::complete(Batch& batch) {
  constexpr std::size_t kLeastFloatsEach = 1 << 20;
  constexpr std::size_t kMostThreads = 6;
  for (Part& part : others_) {
    if (!part.is_deferred) continue;
    std::vector<float>& numbers = batch.columns[part.column].numbers;
    numbers.resize(batch.size * part.width);
    const std::size_t rows = part.uncopied.size();
    const std::span<float> room = std::span(numbers).last(rows * part.width);
    for_each_index(rows, std::min(room.size() / kLeastFloatsEach, kMostThreads),
                   [&](std::size_t row) {
                     copy_floats({part.uncopied[row], part.width}, room.subspan(row * part.width));
                   });
    part.uncopied.clear();
  }
}

}  // namespace holdfast
