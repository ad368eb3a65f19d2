#include "model/onnx/resize.h"

namespace holdfast {
namespace {

Symbol extents(const Symbol& images, std::int64_t first, std::int64_t end) {
  return images.apply("Shape", {}, {{"start", first}, {"end", end}}).typed(OnnxType::int64);
}

/// Bilinear, between pixels' centres.
Symbol stretched(const Symbol& images, const Symbol& size) {
  const Symbol shape = concat({extents(images, 0, 1), size, extents(images, 3, 4)}, 0);
  return images.apply("Resize", {Symbol(), Symbol(), shape}, {{"mode", "linear"}});
}

Symbol ratio(const Symbol& part, const Symbol& whole) {
  return part.cast(OnnxType::float32) / whole.cast(OnnxType::float32);
}

}  // namespace

// The sizes are pairs, so both axes are worked out at once. A `crosswise` pair is swapped.
ResizedImages resize_images(const Symbol& images, const ImageFeature& feature) {
  if (feature.resize == Resize::none) return {.pixels = images};
  OnnxBuilder& builder = images.builder();
  const Symbol axes = builder.integers({1, 2});
  const Symbol size = extents(images, 1, 3);
  const Symbol size_crosswise = size[builder.integers({1, 0})];
  const Symbol wanted = builder.integers({feature.height, feature.width});
  const Symbol wanted_crosswise = builder.integers({feature.width, feature.height});

  ResizedImages result;
  if (feature.resize == Resize::crop) {
    const Symbol kept = (size_crosswise * wanted / wanted_crosswise).at_least(1).at_most(size);
    const Symbol margin = (size - kept) / 2;
    result = {.pixels = stretched(images.apply("Slice", {margin, margin + kept, axes}), wanted),
              .frame = {.origin = ratio(margin * -1, kept), .extent = ratio(size, kept)}};
  } else if (feature.resize == Resize::pad) {
    const Symbol filled = (wanted_crosswise * size / size_crosswise).at_least(1).at_most(wanted);
    const Symbol margin =
        ((wanted * size_crosswise) - (wanted_crosswise * size)).at_least(0) / (size_crosswise * 2);
    const Symbol pads = concat({margin, wanted - filled - margin}, 0);
    result = {.pixels = stretched(images, filled).apply("Pad", {pads, Symbol(), axes}),
              .frame = {.origin = ratio(margin, wanted), .extent = ratio(filled, wanted)}};
  } else {
    result.pixels = stretched(images, wanted);
  }
  // It changes nothing, but tells the runtime a shape that it could not infer.
  result.pixels = result.pixels.reshape({feature.height, feature.width, feature.channels});
  return result;
}

}  // namespace holdfast
