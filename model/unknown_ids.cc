#include "model/unknown_ids.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/json_text.h"

namespace holdfast {

UnknownIdCounter::UnknownIdCounter(const Job& job, std::span<const TableLayout> tables)
    : is_known_(job.features.size()) {
  std::set<std::size_t> columns;
  for (const TableLayout& table : tables) {
    columns_by_table_.push_back(table.columns);
    columns.insert(table.columns.begin(), table.columns.end());
  }
  for (const std::size_t column : columns) {
    const FeatureSpec& feature = job.features[column];
    const std::size_t fields = field_count(feature);
    features_.push_back({.column = column, .first_count = counts_.size(), .fields = fields});
    for (std::size_t field = 0; field < fields; ++field) {
      counts_.push_back(
          {.field = fields == 1 ? feature.name : feature.name + "." + feature.from[field]});
    }
  }
}

void UnknownIdCounter::add(const Batch& batch, std::span<const Lookup> lookups) {
  if (batch.size == 0) return;
  for (const ReadFeature& feature : features_) {
    is_known_[feature.column].assign(batch.columns[feature.column].ids.size(), 0);
  }
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    const Lookup& lookup = lookups[table];
    auto place = lookup.places.begin();
    for (const std::size_t column : columns_by_table_[table]) {
      for (std::uint8_t& is_known : is_known_[column]) {
        is_known |= static_cast<std::uint8_t>(!lookup.is_unknown[*place++]);
      }
    }
  }
  for (const ReadFeature& feature : features_) {
    auto next = is_known_[feature.column].begin();
    std::size_t field = 0;
    for (const std::uint32_t length : batch.columns[feature.column].lengths) {
      IdCount& count = counts_[feature.first_count + field];
      count.ids += length;
      count.unknown += std::count(next, next + length, 0);
      next += length;
      if (++field == feature.fields) field = 0;
    }
  }
}

void UnknownIdCounter::reset() {
  for (IdCount& count : counts_) count.ids = count.unknown = 0;
}

std::string summary_of_unknown_ids(std::span<const IdCount> counts) {
  std::vector<std::string> terms;
  for (const IdCount& count : counts) {
    if (count.unknown == 0) continue;
    terms.push_back(fmt::format("{} {} of {}", count.field, with_commas(count.unknown),
                                with_commas(count.ids)));
  }
  return terms.empty() ? "" : printable(fmt::format("unknown ids: {}", fmt::join(terms, ", ")));
}

std::string unknown_ids_warning(const IdCount& count) {
  return printable(fmt::format(
      "features.{} is mostly unknown to the model ({} of {}), which takes such values for absent. "
      "Are they spelt as in training, with the same letter case and leading zeros?",
      count.field, with_commas(count.unknown), counted(count.ids, "id")));
}

std::vector<std::string> unknown_ids_report(std::span<const IdCount> counts) {
  std::vector<std::string> lines;
  if (std::string summary = summary_of_unknown_ids(counts); !summary.empty()) {
    lines.push_back(std::move(summary));
  }
  for (const IdCount& count : counts) {
    if (count.is_mostly_unknown()) lines.push_back("warning: " + unknown_ids_warning(count));
  }
  return lines;
}

std::string unknown_ids_json(std::span<const IdCount> counts) {
  std::vector<std::string> members;
  members.reserve(counts.size());
  for (const IdCount& count : counts) {
    members.push_back(fmt::format(R"({}:{{"ids":{},"unknown":{}}})", json_string(count.field),
                                  count.ids, count.unknown));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace holdfast
