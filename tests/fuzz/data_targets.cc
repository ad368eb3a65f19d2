#include <algorithm>
#include <array>
#include <sstream>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "data/features/date_survey.h"
#include "data/features/image.h"
#include "data/features/label_map.h"
#include "data/features/spelling.h"
#include "data/formats/example.h"
#include "data/formats/list_cell.h"
#include "data/formats/tfrecord_frame.h"
#include "data/table_logs.h"
#include "tests/formats/packing.h"
#include "tests/formats/parquet_samples.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"
#include "tests/fuzz/targets.h"
#include "tests/support/idx.h"
#include "tests/support/text_as_file.h"

namespace holdfast {
namespace {

using namespace std::string_literals;

std::vector<Key> keys_of(const RecordFile& file) {
  constexpr std::size_t kMostKeys = 4;
  std::vector<Key> keys;
  for (const std::string& name : file.keys()) {
    if (keys.size() < kMostKeys) keys.push_back({name, static_cast<Key::Use>(keys.size() % 2)});
  }
  return keys;
}

/// Whatever the bytes, blocks give the records of the whole file, or the file is refused.
void read_in_blocks(std::string_view input, const DataSpec& data) {
  const DataFile file = file_of(std::string(input));
  const std::unique_ptr<RecordFile> records = open_records(file, data);
  expect(!records->description().empty(), "a format has a name");
  const std::vector<Key> keys = keys_of(*records);
  const Transcript whole = read_all(*records, keys);
  const Transcript cut = read_all(*records, keys, 2 + (input.size() % 5));
  expect(whole == cut, "blocks hold every record once");
}

void run_file(std::string_view input) { read_in_blocks(input, {}); }

void run_table(std::string_view input) {
  const DataSpec named{.table = {.columns = {"a", "b", "c"}, .comment = "#", .missing = {"?"}}};
  read_in_blocks(input, input.size() % 2 == 0 ? named : DataSpec());
}

/// The first byte chooses the encoding of the rest.
void run_encoded(std::string_view input) {
  constexpr std::array kEncodings{"cp1251", "shift_jis", "iso-2022-jp", "utf-16be"};
  if (input.empty()) return;
  const std::size_t choice = static_cast<unsigned char>(input.front()) % kEncodings.size();
  read_in_blocks(input.substr(1), {.table = {.encoding = kEncodings[choice]}});
}

/// The input is a column of dates, one on each line.
void run_dates(std::string_view input) {
  std::vector<std::string> cells;
  std::istringstream lines{std::string(input)};
  for (std::string cell; std::getline(lines, cell);) cells.push_back(cell);
  DateSurvey survey;
  for (const std::string& cell : cells) survey.note(cell);
  const DateOrders orders = survey.conclude();
  for (const std::string& cell : cells) {
    const std::variant<Date, std::string> reading = orders.read(cell);
    const Date* date = std::get_if<Date>(&reading);
    if (date == nullptr) throw InputError(std::get<std::string>(reading));
    const std::string iso = iso_text(date->local);
    // Midnight at the end of 9999 is in a year of five digits.
    expect(may_be_date(iso) || iso.starts_with("10000"), "a date can be written and read again");
  }
}

/// Where damage is found depends on where reading began.
void run_tfrecord(std::string_view input) {
  const DataFile file = file_of(std::string(input));
  const DataSpec data;
  const std::unique_ptr<RecordFile> records = open_records(file, data);
  read_all(*records, keys_of(*records), 1 + (input.size() % 4));
}

/// A file that can seek gives the same records that way.
void run_idx(std::string_view input) {
  run_file(input);
  const DataFile file = file_of(std::string(input));
  const DataSpec data;
  const std::unique_ptr<RecordFile> records = open_records(file, data);
  if (!records->can_seek()) return;
  const std::vector<Key> keys = keys_of(*records);
  const std::unique_ptr<RecordReader> in_order = records->read({}, keys);
  const std::unique_ptr<SeekingReader> seeking = records->read_seeking(keys);
  Record expected;
  Record found;
  for (std::uint64_t i = 0; in_order->next(expected) == RecordReader::Found::record; ++i) {
    seeking->seek(i);
    seeking->next(found);
    expect(found.fields[0].integers == expected.fields[0].integers &&
               found.fields[0].size() == expected.fields[0].size(),
           "seeking finds the same record");
  }
}

void run_example(std::string_view input) {
  ExampleKeys listed;
  list_keys(input, listed);
  std::vector<Key> keys;
  keys.reserve(listed.names.size());
  for (const std::string& name : listed.names) keys.push_back(number_key(name));
  Record record;
  if (!ExampleParser(keys).parse(input, record)) throw InputError("malformed");
  for (const Field& field : record.fields) {
    expect(std::ranges::is_sorted(field.step_ends), "steps follow each other");
    expect(field.step_ends.empty() || field.step_ends.back() == field.size(), "steps hold all");
  }
}

void run_image(std::string_view input) {
  const ImageFeature feature{.height = 3,
                             .width = 5,
                             .channels = input.size() % 2 == 0 ? 1U : 3U,
                             .resize = static_cast<Resize>(1 + (input.size() % 3))};
  std::vector<float> values(std::size_t{feature.height} * feature.width * feature.channels, -1);
  decode_image(input, feature, values);
  expect(std::ranges::all_of(values, [](float value) { return value >= 0 && value < 255.01; }),
         "every value is a brightness");
}

/// A table in /t whose log has one commit.
class OneCommit final : public Files {
 public:
  explicit OneCommit(std::string_view text) : text_(text) {}

  std::optional<FileEntry> stat(std::string_view /*path*/) const override { return std::nullopt; }
  std::vector<FileEntry> list(std::string_view /*folder*/) const override {
    return {{.name = "00000000000000000000.json"}};
  }
  std::unique_ptr<ReadableFile> open(std::string_view /*path*/) const override {
    return std::make_unique<TextAsFile>(text_);
  }

 private:
  std::string_view text_;
};

void run_delta_log(std::string_view input) {
  const OneCommit files(input);
  TableLogs logs(files);
  logs.is_current("/t/a b.parquet", "/t");
  logs.require_all_found("/t");
}

void run_label_map(std::string_view input) {
  const std::vector<Label> labels = read_label_map(file_of(std::string(input)));
  expect(!labels.empty() && labels.front().id > 0, "there is a class, and no background");
  expect(std::ranges::adjacent_find(labels, std::greater_equal(), &Label::id) == labels.end(),
         "ids rise");
  expect(std::ranges::count(labels, "", &Label::name) == 0, "every class has a name");
}

void run_value(std::string_view input) {
  expect(canonical_spelling(input).size() <= (3 * input.size()) + 128, "a spelling is short");
  const std::optional<ListCell> list = parse_list_cell(input, true);
  expect(input.empty() || !is_plain_word(input) || !list, "a plain word is no list");
  expect(!list || list->step_ends.empty() || list->step_ends.back() <= list->items.size(),
         "steps lie within the list");
  if (input.starts_with('[') && !list) throw InputError("it is no list");
}

std::vector<std::string> label_maps() {
  return {
      "item {\n  id: 1\n  name: 'cat'\n}\n# remark\nitem: < id: 7, name: \"d\\157\" \"\\x67\"; >",
      R"(item [{ id: 0 name: 'background' }, { id: 2 display_name: '\u00e9\'' ancestor_ids: [1, 2] keypoints { id: 0 label: "a" } frequency: RARE }])",
      utf16_bytes(u"\uFEFFitem {\r\n id: 1\r\n name: '\U0001F600'\r\n}")};
}

/// A field of a protocol buffer, of less than 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>((number << 3) | 2), static_cast<char>(bytes.size())} + bytes;
}

std::vector<std::string> examples() {
  const std::string floats = field(2, field(1, bytes_of<float>({1, 2})));
  const auto entry = [](const std::string& key, const std::string& value) {
    return field(1, field(1, key) + field(2, value));
  };
  const std::string context = entry("f", floats) +
                              entry("i", field(3, "\x08\x05"s + field(1, "\1\2"))) +
                              entry("t", field(1, field(1, "text")));
  return {field(1, context),
          field(1, context) + field(2, entry("s", field(1, floats) + field(1, floats)))};
}

std::vector<std::string> tfrecords() {
  const auto with_crc = [](const std::string& bytes) {
    return bytes + bytes_of<std::uint32_t>({masked_crc(bytes)});
  };
  std::string file;
  for (const std::string& example : examples()) {
    file += with_crc(bytes_of<std::uint64_t>({example.size()})) + with_crc(example);
  }
  return {file, file + file, gzipped(file) + gzipped(file)};
}

std::vector<std::string> arrays() {
  const std::string floats = npy_bytes("<f4", "(2, 2)", bytes_of<float>({1, 2, 3, 4}));
  return {floats, gzipped(floats), npy_bytes(">i2", "(3, 2, 1)", "abcdefghijkl", true),
          npy_bytes("<U1", "(2,)", bytes_of<char32_t>({U'a', U'é'})), npy_bytes("<f2", "()", "ab")};
}

std::vector<std::string> archives() {
  const std::vector<ZipEntry> entries{{"x_train.npy", npy_bytes("|u1", "(2, 2)", "abcd", true)},
                                      {"y.npy", npy_bytes("|S1", "(2,)", "ab")}};
  return {zip_bytes(entries), zip_bytes(entries, {.is_deflated = true}),
          zip_bytes(entries, {.is_zip64 = true})};
}

std::vector<std::string> json_files() {
  const std::string record =
      R"({"a":[[1,2],[NaN]],"b":{"c":"\u00e9\"","d":true},"e":{"b64":"YQ=="},"f":{"3":1e3}})";
  return {record + "\r\n{}\n" + record, "[\n" + record + ",null," + record + "]"};
}

std::vector<std::string> packed_tables(const std::string& table) {
  std::vector<std::string> files{packed(Compression::zip, table),
                                 zip_bytes({{".hidden", "x"}, {"a.csv", table}})};
  for (const Compression kind : kJoinableCompressions) {
    files.push_back(packed(kind, table) + packed(kind, table));
  }
  return files;
}

std::vector<std::string> images() {
  Picture progressive = plain_picture(9, 9, {1, 2, 3});
  progressive.is_progressive = true;
  Picture sideways = plain_picture(2, 3, {1, 2, 3, 4});
  sideways.exif = exif_bytes(6);
  return {jpeg_bytes(progressive),
          jpeg_bytes(sideways),
          png_bytes(sideways),
          webp_bytes(sideways),
          webp_bytes(progressive),
          jpeg_bytes(plain_picture(2, 3, {1, 2, 3, 4})),
          jpeg_bytes(plain_picture(3, 5, {1})),
          png_bytes(progressive),
          png_bytes({1, 2, 1, {0x10}, 4, {1, 2, 3, 4, 5, 6}}),
          png_bytes({1, 1, 2, {1, 2, 3, 4}, 16})};
}

}  // namespace

std::vector<FuzzTarget> data_targets() {
  const std::string table = "a,b,c\r\n1,\"x, \"\"y\"\"\",2\r\n3,\"p\nq\",?\n\n4.5, z,\n";
  const std::string libsvm = "+1 qid:2 1:0.5 7:2 # note\n0,1 3:1 2:1e3\r\n-1\n";
  const std::string idx = idx_bytes(IdxType::i16, {3, 2}, std::array{1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  return {
      {"table",
       run_table,
       {table, gzipped(table), "sep=;\nTitle;;\na;b;c\n1,5;\xE9;2\n1.234,5;Total;3\n",
        "\"a\" \"b\"\n\"1\" NA 90%\n\"2\" \"5\\\"\" \"($1,200.5)\"\n",
        "0,1,2\n1,2,t\n2,12.000,f\n3,950,\n6,,\n,,\n", "# remark\n1\t\"a\t\n2\tb\t3\n",
        utf16_bytes(u"\uFEFFa,b,c\n1,\U0001F600,2\n")}},
      {"libsvm", run_file, {libsvm, gzipped(libsvm)}},
      {"json", run_file, json_files()},
      {"packed", run_file, packed_tables(table)},
      {"encoded",
       run_encoded,
       {"0a,b\n\xCE\xEC,1\n", "1a|b\n\x95\x5C|\"\x83\x7C\"\n", "2a,b\n1,\x1B$B$\"\x1B(B\n",
        "3" + utf16_bytes(u"a,b\n1,2", true)}},
      {"dates",
       run_dates,
       {"01/02/24 1:30 PM\n01/03/24\n01/14/24\n", "2024-01-31T13:30:00.25+02:00\n20240131T1330\n",
        "Wed, 31st Jan 2024 00:00 GMT\n2024Q1\nFeb-24\n", "-86400000000\n0\n1706659200.5\n"}},
      {"npy", run_file, arrays()},
      {"parquet", run_tfrecord, {parquet_bytes({3, 2})}},
      {"npz", run_file, archives()},
      {"image", run_image, images()},
      {"delta_log",
       run_delta_log,
       {R"({"metaData":{"configuration":{"delta.columnMapping.mode":"none"}}}
{"remove":{"path":"c.parquet"}}
{"add":{"path":"a%20b.parquet","deletionVector":null}})"}},
      {"tfrecord", run_tfrecord, tfrecords()},
      {"example", run_example, examples()},
      {"value",
       run_value,
       {"-1.5e+07", " Ko\u0308ln", R"([['a\x41', b'c'], [np.int64(7), 1. nan]])",
        R"(["\ud83d\ude00",null])", R"({a,"b c",NULL})"}},
      {"label_map", run_label_map, label_maps()},
      {"idx", run_idx, {idx, gzipped(idx)}},
  };
}

}  // namespace holdfast
