#include <zlib.h>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "data/formats/example.h"
#include "data/formats/format.h"
#include "data/formats/tfrecord_frame.h"
#include "data/limits.h"
#include "tests/data/source_test.h"

namespace holdfast::tfrecord_test {
namespace {

using namespace std::string_literals;
using Ids = std::vector<std::int64_t>;

std::string zlib_wrapped(const std::string& bytes) {
  std::string packed(compressBound(bytes.size()), '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(0, size);
}

struct Contents {
  std::uint64_t records = 0;
  Ids ids;
  std::vector<std::string> damages;

  bool operator==(const Contents&) const = default;
};

Contents contents_of(const std::filesystem::path& path, std::uint64_t blocks = 1) {
  const auto files = make_files();
  const DataFile file(*files, "", path);
  const DataSpec data;
  const auto records = open_records(file, data);
  const std::vector<Key> keys{{.name = "id"}};
  Contents contents;
  Record record;
  for (Block block{.count = blocks}; block.index < blocks; ++block.index) {
    const auto reader = records->read(block, keys);
    for (auto found = reader->next(record); found != RecordReader::Found::end;
         found = reader->next(record)) {
      if (found == RecordReader::Found::damage) {
        contents.damages.push_back(reader->place() + ": " + reader->damage());
      } else {
        ++contents.records;
        for (const std::int64_t id : record.fields[0].integers) contents.ids.push_back(id);
      }
    }
  }
  return contents;
}

class TfRecord : public SourceTest {
 protected:
  Contents read(std::string_view bytes, std::uint64_t blocks = 1) const {
    write("file", bytes);
    return contents_of(folder / "file", blocks);
  }

  /// Records of uneven length, padded with what is easily taken for a header.
  static std::string uneven(RandomStream& random, std::int64_t count) {
    std::string bytes;
    for (std::int64_t id = 0; id < count; ++id) {
      std::string padding(random.below(200), '\0');
      for (char& byte : padding) byte = static_cast<char>(random.below(4) == 0 ? random.bits() : 0);
      bytes += framed(keyed("id", int_list({id})) + keyed("padding", bytes_list({padding})));
    }
    return bytes;
  }
};

TEST_F(TfRecord, ChecksumsAreTensorFlows) {
  EXPECT_EQ(masked_crc("123456789"), 0xC78AB0E5);
  EXPECT_EQ(framed(""), "\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2"s);
}

TEST_F(TfRecord, IsKnownInAnyWrapping) {
  const std::string bytes = records(0, 3);
  for (const std::string& file :
       {bytes, gzipped(bytes), zlib_wrapped(bytes), gzipped(record(0)) + gzipped(records(1, 2))}) {
    EXPECT_EQ(read(file), (Contents{.records = 3, .ids = {0, 1, 2}}));
  }
  // Lengths that begin like gzip and like zlib.
  for (const std::size_t length : {0x8B1F, 0x9C78}) {
    std::string payload = keyed("id", int_list({7}));
    payload += delimited(9, std::string(length - payload.size() - 4, 'x'));
    ASSERT_EQ(payload.size(), length);
    EXPECT_EQ(read(framed(payload)).ids, Ids{7});
  }
}

TEST_F(TfRecord, AnyCutGivesTheSameRecordsAndTheSameDamage) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    RandomStream random{RandomKey(seed)};
    std::string bytes = uneven(random, 30);
    const std::uint64_t blocks = 2 + random.below(seed % 2 == 0 ? 10 : 300);
    ASSERT_EQ(read(bytes, blocks), read(bytes)) << seed;
    bytes[random.below(bytes.size())] ^= static_cast<char>(1U << random.below(8));
    const Contents whole = read(bytes);
    ASSERT_EQ(whole.records, 29) << seed;
    ASSERT_EQ(whole.damages.size(), 1) << seed;
    ASSERT_EQ(read(bytes, blocks), whole) << seed;
  }
}

TEST_F(TfRecord, EveryTruncationIsFound) {
  const std::string bytes = records(0, 3);
  const std::size_t each = bytes.size() / 3;
  for (std::size_t length = each; length < bytes.size(); ++length) {
    for (const std::uint64_t blocks : {1, 7}) {
      const Contents found = read(bytes.substr(0, length), blocks);
      EXPECT_EQ(found.records, length / each);
      ASSERT_EQ(found.damages.size(), length % each == 0 ? 0 : 1) << length;
      for (const std::string& damage : found.damages) {
        EXPECT_THAT(damage, HasSubstr(fmt::format("offset {}: the file is truncated",
                                                  length / each * each)));
      }
    }
  }
  const std::string packed = gzipped(records(0, 5000));
  EXPECT_THAT(read(packed.substr(0, packed.size() / 2)).damages,
              ElementsAre(HasSubstr("once inflated: the file is truncated")));
}

TEST_F(TfRecord, RefusesWhatItCannotReadSafely) {
  const std::uint64_t length = kMaxRecordBytes + 1;
  std::string header(reinterpret_cast<const char*>(&length), sizeof length);
  header += framed(header).substr(kFrameHeaderBytes + sizeof length);
  EXPECT_THAT(read(header + record(1)).damages, ElementsAre(HasSubstr("the limit is")));

  const std::string nested = framed(keyed("inner", bytes_list({records(0, 20)})));
  EXPECT_EQ(read(nested).records, 1);
  EXPECT_THAT(error_of([&] { read(nested, 2); }), HasSubstr("data.split_files = false"));

  std::string bomb = gzipped(record(0));
  const std::string zeros(16 << 20, '\0');
  gzFile tight = gzopen((folder / "member").c_str(), "wb9");
  gzwrite(tight, zeros.data(), zeros.size());
  gzclose(tight);
  const std::string member = read_file(folder / "member");
  for (int i = 0; i < 20; ++i) bomb += member;
  EXPECT_THAT(read(bomb).damages, Contains(HasSubstr("inflates to more than 500 times")));
}

TEST(Example, FollowsProtobufsRules) {
  const std::vector<Key> keys{{"f"}, {"i"}, {"steps"}, {"absent"}, {"empty"}, {"i"}};
  const std::string unknown = varint(9 * 8) + varint(300) + delimited(10, "?");
  const std::string message =
      keyed("i", int_list({5})) + unknown +
      keyed("i", delimited(3, "\x08" + varint(-1) + unknown + delimited(1, varint(300)))) +
      delimited(1,
                delimited(1, delimited(2, delimited(2, "\x0D\0\0\x80\x3F"s)) + delimited(1, "f"))) +
      keyed_steps("steps", {bytes_list({"a", "b"}), "", bytes_list({"c"})}) +
      keyed("empty", float_list({}));
  Record record;
  ASSERT_TRUE(ExampleParser(keys).parse(message, record));
  EXPECT_THAT(record.fields[0].floats, ElementsAre(1));
  EXPECT_THAT(record.fields[1].integers, ElementsAre(-1, 300));
  EXPECT_THAT(record.fields[2].texts, ElementsAre("a", "b", "c"));
  EXPECT_THAT(record.fields[2].step_ends, ElementsAre(2, 2, 3));
  EXPECT_EQ(record.fields[3].type, Field::Type::absent);
  EXPECT_EQ(record.fields[4].type, Field::Type::floats);
  EXPECT_THAT(record.fields[5].integers, ElementsAre(-1, 300));
}

TEST(Example, TellsApartNamesThatEndAlike) {
  const std::vector<Key> keys{{""}, {"a"}, {"a\0"s}, {"box/xmin/value"}, {"box/ymin/value"}};
  std::string message;
  for (std::int64_t i = 0; i < std::ssize(keys); ++i)
    message += keyed(keys[i].name, int_list({-i}));
  message += keyed("box/zmin/value", int_list({9}));
  Record record;
  ASSERT_TRUE(ExampleParser(keys).parse(message, record));
  for (std::int64_t i = 0; i < std::ssize(keys); ++i) {
    EXPECT_THAT(record.fields[i].integers, ElementsAre(-i));
  }
}

TEST(Example, AMangledOneStaysWithinItsBytes) {
  const std::vector<Key> keys{{"a"}, {"b"}};
  ExampleParser parser(keys);
  RandomStream random(RandomKey(1));
  Record record;
  int refused = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string message = keyed("a", bytes_list({"text", "more"})) +
                          keyed_steps("b", {float_list({1, 2}), float_list({3})});
    message[random.below(message.size())] = static_cast<char>(random.bits());
    if (!parser.parse(message, record)) {
      ++refused;
      continue;
    }
    for (const Field& field : record.fields) {
      ASSERT_TRUE(std::ranges::is_sorted(field.step_ends));
      ASSERT_TRUE(field.step_ends.empty() || field.step_ends.back() == field.size());
      for (const std::string_view text : field.texts) {
        ASSERT_TRUE(text.data() >= message.data() && text.end() <= message.data() + message.size());
      }
    }
  }
  EXPECT_GT(refused, 5000);
}

TEST(SharedData, TfRecordFilesHaveTheirCounts) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  const auto count = [](const char* folder, std::string_view part) {
    std::uint64_t records = 0;
    for (const auto& entry :
         std::filesystem::directory_iterator(shared_folder() / "data" / folder)) {
      if (entry.path().filename().string().find(part) == std::string::npos) continue;
      const Contents contents = contents_of(entry.path());
      EXPECT_THAT(contents.damages, testing::IsEmpty());
      records += contents.records;
    }
    return records;
  };
  EXPECT_EQ(count("tfrecords", "tfx_penguin"), 234);
  EXPECT_EQ(count("tfrecords", "tfx_sequence"), 4500);
  EXPECT_EQ(count("tfrecords", "gdmix"), 2);
  EXPECT_EQ(count("tfrecords", "nodejs"), 1);
  EXPECT_EQ(count("blood", "train"), 292);
  EXPECT_EQ(count("blood", "eval"), 72);
}

TEST_F(TfRecord, RentalsHaveTheirWholeRecords) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  const Job job =
      surveyed(load_job(shared_folder() / "jobs/rentals.toml",
                        Settings{"model.layers=[{type=dense, input=context, units=1}]"}));
  for (const auto& [split, whole, all] :
       {std::tuple{Split::train, 13'968, 15'336}, {Split::eval, 2047, 2184}}) {
    const Batch batch = read_all(job, split);
    EXPECT_EQ(batch.size, whole);
    EXPECT_EQ(batch.omitted.missing, all - whole);
  }
  EXPECT_EQ(survey.train_examples, 13'968);
}

}  // namespace
}  // namespace holdfast::tfrecord_test
