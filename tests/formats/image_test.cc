#include "data/features/image.h"

#include <gmock/gmock.h>

#include "core/base/error.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"

namespace holdfast::image_test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

std::vector<float> decoded(std::string_view bytes, const ImageFeature& feature) {
  std::vector<float> values(std::size_t{feature.height} * feature.width * feature.channels, -1);
  decode_image(bytes, feature, values);
  return values;
}

std::vector<float> as_rgb(const Picture& picture) {
  return decoded(png_bytes(picture), {.height = picture.height, .width = picture.width});
}

// A white rectangle on black must be found where its frame puts it.
TEST(Image, SaysWhereItLiesAfterResizing) {
  constexpr std::uint32_t kSide = 120;
  constexpr Box kWhite{.top = 0.4F, .left = 0.45F, .bottom = 0.7F, .right = 0.6F};
  for (const auto& [height, width] :
       {std::pair(60U, 100U), {100U, 60U}, {120U, 120U}, {130U, 280U}}) {
    Picture picture = plain_picture(height, width, {0});
    for (std::uint32_t y = height * 4 / 10; y < height * 7 / 10; ++y) {
      std::fill_n(&picture.samples[(y * width) + (width * 9 / 20)], width * 3 / 20, 255);
    }
    for (const Resize resize : {Resize::stretch, Resize::crop, Resize::pad}) {
      std::vector<float> values(std::size_t{kSide} * kSide);
      const Box frame = decode_image(png_bytes(picture), {kSide, kSide, 1, resize}, values).frame;
      const Box wanted = into_frame(kWhite, frame);
      for (std::uint32_t y = 0; y < kSide; ++y) {
        for (std::uint32_t x = 0; x < kSide; ++x) {
          // In pixels, and negative outside. Interpolation blurs the edges.
          const float down = static_cast<float>(y) + 0.5F;
          const float across = static_cast<float>(x) + 0.5F;
          const float depth =
              std::min({down - (wanted.top * kSide), (wanted.bottom * kSide) - down,
                        across - (wanted.left * kSide), (wanted.right * kSide) - across});
          if (std::abs(depth) < 0.5F) continue;
          ASSERT_EQ(values[(y * kSide) + x] > 127, depth > 0)
              << height << " by " << width << ", at " << y << ", " << x;
        }
      }
    }
  }
}

TEST(Image, ReadsEveryKindOfPng) {
  EXPECT_THAT(as_rgb({1, 2, 3, {1, 2, 3, 4, 5, 6}}), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(as_rgb({1, 2, 4, {1, 2, 3, 255, 4, 5, 6, 255}}), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(as_rgb({1, 2, 1, {7, 9}}), ElementsAre(7, 7, 7, 9, 9, 9));
  EXPECT_THAT(as_rgb({1, 2, 2, {7, 255, 9, 255}}), ElementsAre(7, 7, 7, 9, 9, 9));
  EXPECT_THAT(as_rgb({1, 2, 1, {0x40}, 1}), ElementsAre(0, 0, 0, 255, 255, 255));
  EXPECT_THAT(as_rgb({1, 2, 1, {0x10}, 4, {1, 2, 3, 4, 5, 6}}), ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(as_rgb({1, 1, 3, {0xFF, 0xFF, 0, 1, 1, 1}, 16}), ElementsAre(255, 1.0F / 257, 1));
  const Picture interlaced{3, 3, 1, {1, 2, 3, 4, 5, 6, 7, 8, 9}, 8, {}, true};
  EXPECT_THAT(decoded(png_bytes(interlaced), {3, 3, 1}), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
}

TEST(Image, ReadsEveryKindOfJpeg) {
  const auto expect_colour = [](Picture picture, const std::vector<float>& wanted) {
    for (const bool is_progressive : {false, true}) {
      picture.is_progressive = is_progressive;
      EXPECT_THAT(decoded(jpeg_bytes(picture), {1, 1, 3, Resize::stretch}),
                  Pointwise(FloatNear(1.5), wanted));
    }
  };
  expect_colour(plain_picture(9, 17, {200, 100, 50}), {200, 100, 50});
  expect_colour(plain_picture(9, 17, {80}), {80, 80, 80});
  expect_colour(plain_picture(9, 17, {255, 128, 0, 204}), {204, 102, 0});
}

TEST(Image, IsTurnedUprightByItsExifData) {
  // How each orientation stores the upright rows 10 50 90 and 130 170 210.
  const std::vector<std::vector<std::uint8_t>> stored{
      {10, 50, 90, 130, 170, 210}, {90, 50, 10, 210, 170, 130}, {210, 170, 130, 90, 50, 10},
      {130, 170, 210, 10, 50, 90}, {10, 130, 50, 170, 90, 210}, {90, 210, 50, 170, 10, 130},
      {210, 90, 170, 50, 130, 10}, {130, 10, 170, 50, 210, 90}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::vector<std::uint8_t>& greys = stored[orientation - 1];
    Picture picture{.height = orientation > 4 ? 3U : 2U,
                    .width = orientation > 4 ? 2U : 3U,
                    .exif = exif_bytes(orientation, orientation % 2 == 0)};
    for (const std::uint8_t grey : greys) picture.samples.insert(picture.samples.end(), 3, grey);
    const ImageFeature as_stored{
        .height = picture.height, .width = picture.width, .channels = 1, .exif_orientation = false};
    for (const std::string& file : {png_bytes(picture), jpeg_bytes(picture), webp_bytes(picture)}) {
      EXPECT_THAT(decoded(file, {2, 3, 1}), Pointwise(FloatNear(2), stored[0])) << orientation;
      EXPECT_THAT(decoded(file, as_stored), Pointwise(FloatNear(2), greys)) << orientation;
    }

    // The box around the pixel of 10 ends up at the top left.
    const auto place = static_cast<std::uint32_t>(std::ranges::find(greys, 10) - greys.begin());
    const auto share = [](std::uint32_t part, std::uint32_t whole) {
      return static_cast<float>(part) / static_cast<float>(whole);
    };
    const std::uint32_t y = place / picture.width;
    const std::uint32_t x = place % picture.width;
    const Box box = turned({share(y, picture.height), share(x, picture.width),
                            share(y + 1, picture.height), share(x + 1, picture.width)},
                           orientation_in(picture.exif));
    EXPECT_NEAR(overlap(box, {0, 0, 0.5F, 1.0F / 3}), 1, 1e-5) << orientation;
  }
  for (const std::string& exif : {exif_bytes(0), exif_bytes(9), exif_bytes(6).substr(0, 12)}) {
    EXPECT_EQ(orientation_in(exif), Orientation{});
  }
}

TEST(Image, ShowsItsBackgroundWhereItIsTransparent) {
  const auto shown = [](const Picture& picture, ImageBackground background = {}) {
    return decoded(png_bytes(picture),
                   {.height = 1, .width = picture.width, .channels = 1, .background = background});
  };
  const Picture black_strokes{1, 3, 2, {0, 255, 0, 51, 0, 0}};
  const Picture white_strokes{1, 3, 2, {255, 255, 255, 51, 255, 0}};
  EXPECT_THAT(shown(black_strokes), ElementsAre(0, 204, 255));
  EXPECT_THAT(shown(white_strokes), ElementsAre(255, 51, 0));
  EXPECT_THAT(shown({1, 3, 2, {0, 255, 255, 255, 9, 0}}), ElementsAre(0, 255, 255));
  EXPECT_THAT(shown({1, 2, 2, {0, 20, 0, 0}}), ElementsAre(235, 255));
  EXPECT_THAT(shown({1, 1, 2, {0, 0, 0x33, 0x33}, 16}), ElementsAre(204));
  EXPECT_THAT(shown(white_strokes, ImageBackground::white), ElementsAre(255, 255, 255));
  EXPECT_THAT(shown({1, 2, 2, {90, 255, 90, 0}}, ImageBackground::black), ElementsAre(90, 0));
  EXPECT_THAT(shown({1, 2, 2, {90, 255, 90, 0}}, ImageBackground::none), ElementsAre(90, 90));

  const Picture red{1, 2, 4, {255, 0, 0, 51, 1, 2, 3, 255}};
  for (const std::string& file : {png_bytes(red), webp_bytes(red)}) {
    EXPECT_THAT(decoded(file, {1, 2}), ElementsAre(255, 204, 204, 1, 2, 3));
  }
}

TEST(Image, InAnotherFormatIsRefusedByName) {
  using std::literals::operator""s;
  for (const auto& [start, name] : {std::pair("BM6\0\0\0\0\0\0\0\066\0\0\0(\0\0\0"s, "BMP"),
                                    {"GIF89a"s, "GIF"},
                                    {"II*\0"s, "TIFF"},
                                    {"\0\0\0\030ftypheic"s, "HEIC"}}) {
    EXPECT_THAT([bytes = start] { decoded(bytes, {1, 1}); },
                ThrowsMessage<InputError>(HasSubstr("the image is "s + name)));
  }
  EXPECT_FALSE(is_image("BMI,age,height,weight\n"));
}

TEST(Image, MakesGreyAndScales) {
  const std::string red = png_bytes(plain_picture(1, 1, {255, 0, 0}));
  EXPECT_THAT(decoded(red, {1, 1, 1, Resize::none, 255}), ElementsAre(FloatNear(0.299, 1e-6)));
}

TEST(Image, IsResizedOnlyAsTheFeatureSays) {
  const std::string strip = png_bytes({1, 4, 1, {0, 40, 80, 120}});
  EXPECT_THAT([&] { decoded(strip, {1, 2, 1}); },
              ThrowsMessage<InputError>(HasSubstr("1 high and 4 wide, not 1 and 2")));
  EXPECT_THAT(decoded(strip, {1, 2, 1, Resize::stretch}), ElementsAre(20, 100));
  EXPECT_THAT(decoded(strip, {1, 8, 1, Resize::stretch}),
              ElementsAre(0, 10, 30, 50, 70, 90, 110, 120));
  EXPECT_THAT(decoded(strip, {1, 2, 1, Resize::crop}), ElementsAre(40, 80));
  EXPECT_THAT(decoded(strip, {3, 2, 1, Resize::pad}), ElementsAre(0, 0, 20, 100, 0, 0));
}

TEST(Image, ThatIsCutAnywhereIsDamage) {
  Picture picture{.height = 16, .width = 16, .exif = exif_bytes(1)};
  for (int i = 0; i < 16 * 16 * 3; ++i) picture.samples.push_back(i * i);
  for (const bool is_progressive : {false, true}) {
    picture.is_progressive = is_progressive;
    for (const std::string& file : {png_bytes(picture), jpeg_bytes(picture), webp_bytes(picture)}) {
      for (std::size_t size = 0; size < file.size(); ++size) {
        EXPECT_THROW(decoded(file.substr(0, size), {16, 16}), InputError) << size;
      }
      EXPECT_THAT([&] { decoded(file.substr(0, file.size() - 20), {16, 16}); },
                  ThrowsMessage<InputError>(HasSubstr("cut short")));
    }
  }
}

TEST(Image, ThatClaimsToBeHugeIsRefusedByItsHeader) {
  std::string file = jpeg_bytes(plain_picture(1, 1, {0}));
  file.replace(file.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_THAT([&] { decoded(file, {1, 1}); },
              ThrowsMessage<InputError>(HasSubstr("the limit is 67,108,864 pixels")));
}

TEST(Image, FileIsOneRecordOfItsClass) {
  const std::string bytes = png_bytes(plain_picture(1, 1, {0}));
  const DataFile file = file_of(bytes, "", "/pets/cat/1.jpg");
  const DataSpec data;
  const std::vector<Key> keys{category_key("a"), {"b", Key::Use::text}, {"c", Key::Use::image}};
  const auto records = open_records(file, data);
  records->set_class("cat");
  EXPECT_THAT(read_all(*records, keys, 3), ElementsAre("cat|/pets/cat/1.jpg|" + bytes));
}

}  // namespace
}  // namespace holdfast::image_test
