#include "data/formats/orientation.h"

#include <libexif/exif-data.h>

#include <array>
#include <memory>
#include <new>
#include <string>

namespace holdfast {

Orientation orientation_in(std::string_view exif) {
  // For the tag's values, 1 to 8.
  constexpr std::array<Orientation, 8> kOrientations{{{false, false, false},
                                                      {false, false, true},
                                                      {false, true, true},
                                                      {false, true, false},
                                                      {true, false, false},
                                                      {true, false, true},
                                                      {true, true, true},
                                                      {true, true, false}}};
  if (exif.empty()) return {};
  const std::string bytes = std::string(exif.starts_with(kExifHeader) ? "" : kExifHeader) += exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(),
                                                                   exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(bytes.data()),
                      static_cast<unsigned>(bytes.size()));

  // The thumbnail's directory has a tag of its own.
  const ExifEntry* tag = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (tag == nullptr || tag->components != 1) return {};
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  ExifLong value = 0;
  if (tag->format == EXIF_FORMAT_SHORT) value = exif_get_short(tag->data, order);
  if (tag->format == EXIF_FORMAT_LONG) value = exif_get_long(tag->data, order);
  return value >= 1 && value <= kOrientations.size() ? kOrientations[value - 1] : Orientation{};
}

Box turned(Box box, Orientation orientation) {
  if (orientation.swaps_axes) box = {box.left, box.top, box.right, box.bottom};
  if (orientation.flips_top_and_bottom) box = {1 - box.bottom, box.left, 1 - box.top, box.right};
  if (orientation.flips_left_and_right) box = {box.top, 1 - box.right, box.bottom, 1 - box.left};
  return box;
}

}  // namespace holdfast
