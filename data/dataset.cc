#include "data/dataset.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/lanes/indexed_dataset.h"
#include "data/lanes/read_ahead.h"
#include "data/lanes/streaming_dataset.h"
#include "data/series/series_dataset.h"

namespace holdfast {

std::unique_ptr<Dataset> open_dataset(const Job& job, Split split) {
  const Source& source = source_of(job.data, split);
  if (source.empty()) throw InputError("the job has no " + key_of(job.data, split));
  expect(source.listing != nullptr, "a source is surveyed before it is opened");
  Listing listing = decode_listing(*source.listing);
  if (job.data.window) return open_indexed_dataset(job, split, index_windows(job, split, listing));
  if (listing.is_indexed) {
    return open_indexed_dataset(job, split, index_records(job, split, std::move(listing)));
  }
  std::unique_ptr<Dataset> dataset = open_streaming_dataset(job, split, std::move(listing), {});
  // Only images leave more to do than copying once their shuffle buffer is in memory.
  const bool has_images = std::ranges::any_of(job.features, [](const FeatureSpec& feature) {
    return std::holds_alternative<ImageFeature>(feature.kind);
  });
  return has_images ? read_ahead(std::move(dataset)) : std::move(dataset);
}

const Source& source_of(const DataSpec& data, Split split) {
  return split == Split::train || is_held_out(data) ? data.train : data.eval;
}

std::string key_of(const DataSpec& data, Split split) {
  return split == Split::train || is_held_out(data) ? "data.train" : "data.eval";
}

}  // namespace holdfast
