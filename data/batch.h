#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/omissions.h"
#include "core/base/rows.h"
#include "data/box.h"

namespace holdfast {

/// What a record holds for a passthrough feature.
struct Cell {
  /// `json` is an integer, or a list of numbers or texts. `real` is the JSON of a float, even a
  /// whole one.
  enum class Type : std::uint8_t { missing, text, json, real };

  Type type = Type::missing;
  std::string value;
};

/// One feature's prepared values, example after example. A feature fills the members that suit its
/// type.
struct Column {
  /// Of numbers and images. Sequences follow one another without padding. Of ids: the weight of
  /// each, or none if all weigh 1.
  std::vector<float> numbers;
  /// Of sequences: the steps of each. Of ids: how many there are in each field of each example.
  /// Of boxes: how many each example has.
  std::vector<std::uint32_t> lengths;
  std::vector<RowId> ids;
  std::vector<std::int32_t> classes;
  /// Of passthroughs, and of images that `keep_files`: their bytes, as text.
  std::vector<Cell> cells;
  /// Within their images as the data has them, whatever `resize` does. Each has an area.
  std::vector<LabelledBox> boxes;
  /// Of images: where each lies after `resize`. One that is cropped reaches beyond the edges.
  std::vector<Box> frames;
};

// Places in the Counters of a job with boxes. Checkpoints store the counts by place.
/// These are left out of their examples.
inline constexpr std::size_t kBoxesWithoutArea = 0;
/// These stay examples, of the background alone.
inline constexpr std::size_t kImagesWithoutBoxes = 1;

/// Examples ready for a model. A batch is filled again and again, so that its memory is reused.
struct Batch {
  std::size_t size = 0;
  /// In the order of the job's features.
  std::vector<Column> columns;

  Omissions omitted;
  /// For each omitted record, how many of the examples came before it.
  std::vector<std::uint32_t> gaps;
  /// Names the last damaged record, and what is wrong with it.
  std::string damage;
};

}  // namespace holdfast
