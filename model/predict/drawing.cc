#include "model/predict/drawing.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <vector>

#include "data/features/image.h"
#include "data/formats/pixels.h"

namespace holdfast {
namespace {

using Colour = std::array<std::uint8_t, 3>;

constexpr Colour kWhite{255, 255, 255};
/// All are dark enough for white letters.
constexpr std::array<Colour, 8> kColours{{{200, 30, 30},
                                          {0, 90, 200},
                                          {0, 130, 60},
                                          {190, 100, 0},
                                          {130, 40, 170},
                                          {0, 125, 135},
                                          {190, 30, 130},
                                          {70, 70, 70}}};

constexpr int kGlyphWidth = 3;
constexpr int kGlyphHeight = 5;
constexpr std::string_view kLetters = "? .-_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// The glyph of each of kLetters: an octal digit for each row of dots.
constexpr std::array<std::uint16_t, kLetters.size()> kGlyphs{
    061202, 000000, 000002, 000700, 000007, 075557, 026227, 071747, 071717, 055711, 074717,
    074757, 071122, 075757, 075717, 025755, 065656, 034443, 065556, 074647, 074644, 034553,
    055755, 072227, 011152, 055655, 044447, 057755, 065555, 025552, 065644, 025563, 065655,
    034216, 072222, 055557, 055552, 055775, 055255, 055222, 071247};

std::uint16_t glyph_of(char letter) {
  if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  const std::size_t place = kLetters.find(letter);
  return kGlyphs[place == std::string_view::npos ? 0 : place];
}

class Canvas {
 public:
  Canvas(std::string_view image, const ImageFeature& shown) {
    ImageFeature feature = measure_image(image, shown);
    feature.divide_by = 1;
    feature.channels = 3;
    std::vector<float> values(std::size_t{feature.height} * feature.width * 3);
    decode_image(image, feature, values);
    pixels_ = {.height = feature.height, .width = feature.width, .channels = 3};
    pixels_.samples.assign(values.begin(), values.end());
    dot_ = std::max(std::min(height(), width()) / 240, 1);
  }

  void mark(const Box& box, std::string_view caption, Colour colour) {
    const auto scaled = [](float share, int extent) {
      return static_cast<int>(std::lround(share * static_cast<float>(extent)));
    };
    const int top = scaled(box.top, height());
    const int left = scaled(box.left, width());
    const int bottom = scaled(box.bottom, height());
    const int right = scaled(box.right, width());
    fill(top, left, dot_, right - left, colour);
    fill(bottom - dot_, left, dot_, right - left, colour);
    fill(top, left, bottom - top, dot_, colour);
    fill(top, right - dot_, bottom - top, dot_, colour);

    // Above the box, as far as the image allows.
    const int high = (kGlyphHeight + 2) * dot_;
    const int wide = ((static_cast<int>(caption.size()) * (kGlyphWidth + 1)) + 1) * dot_;
    const int y = std::max(top - high, 0);
    int x = std::max(std::min(left, width() - wide), 0);
    fill(y, x, high, wide, colour);
    for (const char letter : caption) {
      write(glyph_of(letter), y + dot_, x + dot_);
      x += (kGlyphWidth + 1) * dot_;
    }
  }

  const Pixels& pixels() const { return pixels_; }

 private:
  int height() const { return static_cast<int>(pixels_.height); }
  int width() const { return static_cast<int>(pixels_.width); }

  void write(unsigned glyph, int top, int left) {
    for (int place = kGlyphWidth * kGlyphHeight; place-- > 0; glyph >>= 1U) {
      if ((glyph & 1U) == 0) continue;
      fill(top + (place / kGlyphWidth * dot_), left + (place % kGlyphWidth * dot_), dot_, dot_,
           kWhite);
    }
  }

  void fill(int top, int left, int high, int wide, Colour colour) {
    for (int y = std::max(top, 0); y < std::min(top + high, height()); ++y) {
      for (int x = std::max(left, 0); x < std::min(left + wide, width()); ++x) {
        std::ranges::copy(colour, &pixels_.samples[((y * pixels_.width) + x) * colour.size()]);
      }
    }
  }

  Pixels pixels_;
  /// The pixels across a line, and across a letter's dot.
  int dot_ = 1;
};

}  // namespace

std::string draw_detections(std::string_view image, const ImageFeature& feature,
                            std::span<const Detection> detections,
                            std::span<const std::string> names) {
  Canvas canvas(image, feature);
  // The best comes last, and so lies on top.
  for (const Detection& found : std::views::reverse(detections)) {
    const std::string name = names.empty() ? std::to_string(found.label + 1) : names[found.label];
    canvas.mark(found.box, fmt::format("{:.40} {:.2f}", name, found.score),
                kColours[found.label % kColours.size()]);
  }
  return encode_png(canvas.pixels());
}

}  // namespace holdfast
