#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/base/error.h"
#include "core/base/random.h"
#include "data/limits.h"
#include "tests/formats/packing.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"
#include "tests/support/idx.h"

namespace holdfast::compression_test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<Key> kKeys{number_key("label")};
const std::string kTable = "label,note\n1,a\n2,b\n";
const Transcript kLabels{"1", "2"};

TEST(Compressed, EveryFormatIsReadFromEveryKind) {
  const std::vector<std::string> files{kTable, "1 1:5\n2 1:6\n", "{\"label\":1}\n{\"label\":2}\n",
                                       npy_bytes("|u1", "(2,)", "\1\2"),
                                       idx_bytes(IdxType::u8, {2}, std::array{1.0, 2.0})};
  for (const Compression kind :
       {Compression::zstd, Compression::bzip2, Compression::xz, Compression::zip}) {
    for (const std::string& bytes : files) {
      const DataFile file = file_of(packed(kind, bytes));
      const DataSpec data;
      const std::unique_ptr<RecordFile> records = open_records(file, data);
      SCOPED_TRACE(records->description());
      EXPECT_EQ(read_all(*records, {number_key(records->keys().front())}), kLabels);
      EXPECT_EQ(records->why_unsplittable(), "it is compressed");
    }
  }
}

TEST(Compressed, StreamsMayFollowOneAnotherAcrossBuffers) {
  std::string text = "label,note\n";
  Transcript labels;
  for (std::uint64_t row = 0; row < 40'000; ++row) {
    text += fmt::format("{},x{}\n", row, RandomKey(1).uniform(row));
    labels.push_back(std::to_string(row));
  }
  for (const Compression kind : kJoinableCompressions) {
    const std::string file = packed(kind, text.substr(0, 5)) + packed(kind, "") +
                             packed(kind, text.substr(5, 900'000)) + std::string(8, '\0') +
                             packed(kind, text.substr(900'005));
    ASSERT_GT(file.size(), 256 << 10);
    EXPECT_EQ(read_all(file, kKeys), labels) << name_of(kind);
  }
  const std::string skipped_frame = "\x50\x2A\x4D\x18\2\0\0\0ab"s;
  EXPECT_EQ(read_all(skipped_frame + packed(Compression::zstd, kTable), kKeys), kLabels);
}

TEST(Compressed, DamageIsNeverTakenForTheEnd) {
  for (const Compression kind : kJoinableCompressions) {
    SCOPED_TRACE(name_of(kind));
    const std::string file = packed(kind, kTable);
    for (std::size_t size = 10; size < file.size(); ++size) {
      EXPECT_THAT(refusal_of(file.substr(0, size), kKeys), HasSubstr("is truncated")) << size;
      EXPECT_THAT(refusal_of(file + file.substr(0, size), kKeys), HasSubstr("is truncated"));
    }
    EXPECT_THAT(refusal_of(file + "3,c\n", kKeys), HasSubstr("other bytes follow"));
    std::string flipped = file;
    flipped[file.size() - 3] ^= 1;
    EXPECT_THAT(refusal_of(flipped, kKeys), HasSubstr("is corrupt"));
  }
}

TEST(Compressed, InflationAndWindowsAreLimited) {
  const std::string frame = packed(Compression::zstd, std::string(1 << 20, 'x'));
  std::string bytes;
  for (std::uint64_t i = 0; i <= 2 * (kFreelyInflatedBytes >> 20); ++i) bytes += frame;
  const DataFile file = file_of(bytes);
  ByteStream stream(file, {.compression = Compression::zstd});
  const auto drain = [&] {
    while (const std::size_t count = stream.peek(1).size()) stream.skip(count);
  };
  EXPECT_THAT(drain, testing::ThrowsMessage<InputError>(HasSubstr("500 times its size")));

  const std::string window_of_2_gib = "\x28\xB5\x2F\xFD\0\xA8\1\0\0"s;
  EXPECT_THAT(refusal_of(window_of_2_gib, kKeys), HasSubstr("a window of over 128 MiB"));
}

TEST(Compressed, TextMayBeginLikeBzip2) {
  EXPECT_THAT(read_all("BZh9,label\n1,2\n", kKeys), ElementsAre("2"));
}

TEST(Zip, HasOneTableBesideWhatArchiversAdd) {
  const std::vector<ZipEntry> entries{{"sales/", ""},
                                      {"sales/.DS_Store", "Bud1"},
                                      {"sales/README.txt", "Our sales."},
                                      {"sales/2024.csv", kTable},
                                      {"__MACOSX/sales/._2024.csv", "Mac OS X"}};
  for (const ZipStyle style : {ZipStyle{}, {.is_deflated = true}, {.is_zip64 = true}}) {
    EXPECT_EQ(read_all(zip_bytes(entries, style), kKeys), kLabels);
  }
}

TEST(Zip, SaysWhyItCannotBeRead) {
  EXPECT_THAT(refusal_of(zip_bytes({{"train.csv", kTable}, {"test.csv", kTable}}), kKeys),
              AllOf(HasSubstr("2 files"), HasSubstr("train.csv and test.csv")));
  EXPECT_THAT(refusal_of(zip_bytes({{"sales/", ""}}), kKeys), HasSubstr("no data"));
  EXPECT_THAT(refusal_of(zip_bytes({{"xl/workbook.xml", "<a/>"}}), kKeys), HasSubstr("Excel"));
  std::string file = zip_bytes({{"a.csv", kTable}});
  EXPECT_THAT(refusal_of(file.substr(0, 50), kKeys), HasSubstr("is truncated"));
  file[file.find("2,b")] = '3';
  EXPECT_THAT(refusal_of(file, kKeys), HasSubstr("ZIP checksum is wrong"));
}

}  // namespace
}  // namespace holdfast::compression_test
