#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/random.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"
#include "tests/support/idx.h"

namespace holdfast::numpy_test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<Key> kNumber{number_key("x")};

template <class Element>
void expect_both_byte_orders(char kind, const std::vector<Element>& values, const char* wanted) {
  std::string bytes = bytes_of(values);
  for (const char order : {'<', '>'}) {
    const std::string descr = fmt::format("{}{}{}", order, kind, sizeof(Element));
    const std::string file = npy_bytes(descr, fmt::format("(1, {})", values.size()), bytes);
    EXPECT_THAT(read_all(file, {category_key("x")}), ElementsAre(wanted)) << descr;
    for (auto at = bytes.begin(); at != bytes.end(); at += sizeof(Element)) {
      std::reverse(at, at + sizeof(Element));
    }
  }
}

TEST(Numpy, ReadsEveryUsualType) {
  expect_both_byte_orders<std::uint8_t>('b', {0, 1}, "0 1");
  expect_both_byte_orders<std::uint8_t>('u', {3, 255}, "3 255");
  expect_both_byte_orders<std::int8_t>('i', {3, -128}, "3 -128");
  expect_both_byte_orders<std::uint16_t>('u', {3, 65535}, "3 65535");
  expect_both_byte_orders<std::int16_t>('i', {3, -300}, "3 -300");
  expect_both_byte_orders<std::uint32_t>('u', {3, 4'000'000'000}, "3 4000000000");
  expect_both_byte_orders<std::int32_t>('i', {3, -70'000}, "3 -70000");
  expect_both_byte_orders<std::uint64_t>('u', {3, (1ULL << 60) + 1}, "3 1152921504606846977");
  expect_both_byte_orders<std::int64_t>('i', {3, -5}, "3 -5");
  expect_both_byte_orders<std::uint16_t>('f', {0x3E00, 0xFBFF, 0x0001, 0x7C00},
                                         "1.5 -65504 5.9604645e-08 inf");
  expect_both_byte_orders<float>('f', {0.1F, -2}, "0.1 -2");
  expect_both_byte_orders<double>('f', {0.1, -2}, "0.1 -2");
  EXPECT_THAT(read_all(npy_bytes("|S3", "(2,)", "ab\0xyz"s), kNumber), ElementsAre("ab", "xyz"));
  EXPECT_THAT(
      read_all(npy_bytes("<U2", "(2,)", bytes_of<char32_t>({U'é', 0, U'猫', U'x'})), kNumber),
      ElementsAre("é", "猫x"));
}

TEST(Numpy, SaysWhatItCannotRead) {
  EXPECT_THAT(refusal_of(npy_bytes("|O", "(1,)", "."), kNumber), HasSubstr("pickled"));
  EXPECT_THAT(refusal_of(npy_bytes("<c8", "(1,)", "12345678"), kNumber),
              HasSubstr("dtype \"<c8\""));
  EXPECT_THAT(refusal_of(npy_bytes("|u1", "(3,)", "12"), kNumber), HasSubstr("is truncated"));
  EXPECT_THAT(refusal_of(gzipped(npy_bytes("|u1", "(3,)", "12")), kNumber), HasSubstr("in row 2"));
  EXPECT_THAT(refusal_of(npy_bytes("|u1", "(1,)", "12"), kNumber), HasSubstr("is too long"));
  EXPECT_THAT(refusal_of(npy_bytes("<f8", "(0, 4294967296, 4294967296)", ""), kNumber),
              HasSubstr("damaged"));
  EXPECT_THAT(refusal_of(zip_bytes({{"xl/workbook.xml", "<a/>"}}), kNumber), HasSubstr("Excel"));
  EXPECT_THAT(refusal_of(zip_bytes({{"a.csv", "a"}, {"b.csv", "b"}}), kNumber),
              HasSubstr("unpack it"));
}

TEST(Numpy, FindsDamageInAnArchive) {
  const std::string sound = zip_bytes({{"x.npy", npy_bytes("|u1", "(4,)", "wxyz")}});
  std::string flipped = sound;
  flipped[flipped.find("wxyz")] = 'a';
  EXPECT_THAT(refusal_of(flipped, kNumber), HasSubstr("array \"x\" that is corrupt"));
  EXPECT_THAT(refusal_of(sound.substr(0, sound.size() - 5), kNumber), HasSubstr("is truncated"));
  const std::string uneven = zip_bytes(
      {{"x.npy", npy_bytes("|u1", "(3,)", "\1\2\3")}, {"y.npy", npy_bytes("|u1", "(2,)", "ab")}});
  EXPECT_THAT(read_all(uneven, kNumber), ElementsAre("1", "2", "3"));
  EXPECT_THAT(refusal_of(uneven, {number_key("y")}),
              HasSubstr("has 2 rows, while the largest has 3"));
}

TEST(Numpy, VerifiesAStoredArrayThatLanesWillShare) {
  std::string archive = zip_bytes({{"x.npy", npy_bytes("|u1", "(4,)", "wxyz")}});
  const auto verify = [&](std::uint64_t most_bytes) {
    open_records(file_of(archive), DataSpec{})->verify(most_bytes);
  };
  EXPECT_NO_THROW(verify(4));
  archive[archive.find("wxyz")] = 'a';
  EXPECT_THROW(verify(4), InputError);
  EXPECT_NO_THROW(verify(3));
}

TEST(Numpy, OneArchiveServesTrainingAndEvaluation) {
  const std::string archive = zip_bytes({{"x_test.npy", npy_bytes("|u1", "(1, 2)", "\7\10")},
                                         {"x_train.npy", npy_bytes("|u1", "(2, 2)", "\1\2\3\4")},
                                         {"y_train.npy", npy_bytes("|u1", "(2,)", "\5\6")},
                                         {"y_test.npy", npy_bytes("|u1", "(1,)", "\11")}});
  const auto read_for = [&](const char* key) {
    const DataFile file = file_of(archive, key);
    const DataSpec data;
    return read_all(*open_records(file, data), {number_key("x"), category_key("y")});
  };
  EXPECT_THAT(read_for("data.train"), ElementsAre("1 2|5", "3 4|6"));
  EXPECT_THAT(read_for("data.eval"), ElementsAre("7 8|9"));
  EXPECT_THAT(read_for("--data"), ElementsAre("7 8|9"));

  const DataFile file = file_of(archive, "data.eval");
  const DataSpec data;
  EXPECT_THAT(read_all(*open_records(file, data), {number_key("y_test"), number_key("y_train")}),
              ElementsAre("9|-"));
  const auto named = open_records(file, data);
  named->select("y_train");
  EXPECT_THAT(read_all(*named, {number_key("y_train")}), ElementsAre("5", "6"));
}

TEST(Numpy, AnyOrderPackingAndBlocksGiveBackWhatWasWritten) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    RandomStream random{RandomKey(seed)};
    const std::size_t rows = random.below(9);
    const std::size_t height = 1 + random.below(3);
    const std::size_t width = 1 + random.below(4);
    const bool is_fortran = random.below(2) == 0;
    std::vector<std::int16_t> elements(rows * height * width);
    Transcript wanted(rows);
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const std::size_t row = i / (height * width);
      const std::size_t y = i / width % height;
      const auto value = static_cast<std::int16_t>(random.bits());
      elements[is_fortran ? row + (rows * (y + (height * (i % width)))) : i] = value;
      wanted[row] += (wanted[row].empty() ? "" : " ") + std::to_string(value);
    }
    std::string file = npy_bytes("<i2", fmt::format("({}, {}, {})", rows, height, width),
                                 bytes_of(elements), is_fortran);
    const std::uint64_t packing = random.below(6);
    if (packing < 4) file = zip_bytes({{"x.npy", file}}, {packing % 2 == 0, packing / 2 == 0});
    if (packing == 4) file = gzipped(file);
    ASSERT_EQ(read_all(file, kNumber, {}, 1 + random.below(5)), wanted) << "seed " << seed;
  }
}

}  // namespace
}  // namespace holdfast::numpy_test
