#include "data/features/appearance.h"

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

/// A view of the pixels of an image with an alpha channel, whose samples have `kBytes` each.
template <std::size_t kBytes>
class AlphaImage {
 public:
  explicit AlphaImage(Pixels& pixels) : samples_(pixels.samples), colours_(pixels.channels - 1) {}

  void lay_on(ImageBackground background) {
    const bool is_black = background == ImageBackground::black ||
                          (background == ImageBackground::automatic && is_light());
    const std::uint64_t behind = is_black ? 0 : kFull;
    for (std::size_t pixel = 0; pixel < size(); pixel += colours_ + 1) {
      const std::uint64_t alpha = at(pixel + colours_);
      for (std::size_t i = pixel; alpha < kFull && i < pixel + colours_; ++i) {
        set(i, ((at(i) * alpha) + (behind * (kFull - alpha)) + (kFull / 2)) / kFull);
      }
    }
  }

 private:
  static constexpr std::uint64_t kFull = (1U << (8 * kBytes)) - 1;

  /// Whether nothing would be darker than a pale grey on white, and more would show on black.
  bool is_light() const {
    constexpr std::uint64_t kPale = kFull * kFull * 3 / 10;
    std::uint64_t most_on_white = 0;
    std::uint64_t most_on_black = 0;
    for (std::size_t pixel = 0; pixel < size(); pixel += colours_ + 1) {
      const std::uint64_t alpha = at(pixel + colours_);
      std::uint64_t darkest = kFull;
      for (std::size_t i = pixel; i < pixel + colours_; ++i) darkest = std::min(darkest, at(i));
      most_on_white = std::max(most_on_white, (kFull - darkest) * alpha);
      most_on_black = std::max(most_on_black, darkest * alpha);
      if (most_on_white > kPale) return false;
    }
    return most_on_black > most_on_white;
  }

  std::size_t size() const { return samples_.size() / kBytes; }
  std::uint64_t at(std::size_t i) const {
    if constexpr (kBytes == 1) return samples_[i];
    return (std::uint64_t{samples_[2 * i]} << 8U) | samples_[(2 * i) + 1];
  }
  void set(std::size_t i, std::uint64_t value) {
    if constexpr (kBytes == 2) samples_[2 * i] = static_cast<std::uint8_t>(value >> 8U);
    samples_[(kBytes * i) + kBytes - 1] = static_cast<std::uint8_t>(value);
  }

  std::vector<std::uint8_t>& samples_;
  std::size_t colours_;
};

}  // namespace

void turn_upright(Pixels& pixels) {
  // Going down a column of a photo would miss the cache at every pixel.
  constexpr std::size_t kStripWidth = 64;
  const Orientation turn = pixels.orientation;
  if (turn == Orientation{}) return;
  const std::size_t pixel_bytes = pixels.channels * pixels.sample_bytes;
  std::size_t down = pixels.row_bytes();
  std::size_t across = pixel_bytes;
  if (turn.swaps_axes) {
    std::swap(pixels.height, pixels.width);
    std::swap(down, across);
  }
  std::vector<std::uint8_t> upright(pixels.samples.size());
  for (std::size_t left = 0; left < pixels.width; left += kStripWidth) {
    const std::size_t right = std::min(left + kStripWidth, pixels.width);
    for (std::size_t y = 0; y < pixels.height; ++y) {
      const std::size_t row = turn.flips_top_and_bottom ? pixels.height - 1 - y : y;
      std::uint8_t* to = &upright[((y * pixels.width) + left) * pixel_bytes];
      for (std::size_t x = left; x < right; ++x) {
        const std::size_t column = turn.flips_left_and_right ? pixels.width - 1 - x : x;
        to = std::copy_n(&pixels.samples[(row * down) + (column * across)], pixel_bytes, to);
      }
    }
  }
  pixels.samples = std::move(upright);
}

void lay_on(ImageBackground background, Pixels& pixels) {
  if (pixels.channels % 2 != 0 || background == ImageBackground::none) return;
  if (pixels.sample_bytes == 1) return AlphaImage<1>(pixels).lay_on(background);
  AlphaImage<2>(pixels).lay_on(background);
}

}  // namespace holdfast
