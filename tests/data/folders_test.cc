// Which files of a folder are read, and what the names of its subfolders add.

#include "core/job/features.h"
#include "data/patterns.h"
#include "data/record_source.h"
#include "tests/data/source_test.h"
#include "tests/formats/samples.h"

namespace holdfast::folders_test {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;
using testing::SizeIs;
using Names = std::vector<std::string>;

constexpr std::string_view kWithDay = "id = { type = 'number' }\nday = { type = 'number' }";
constexpr std::string_view kPictures =
    "id = { type = 'image', height = 1, width = 1, channels = 1 }\nlabel = { type = 'class' }";

class Folders : public SourceTest {
 protected:
  Matches find(const std::string& data) const {
    const Job job = load(data);
    return find_files(*make_files(), "data.train", job.data.train, job.data);
  }
  /// The paths from the scratch folder.
  Names found(const std::string& data) const {
    const Matches matches = find(data);
    Names names = matches.problems;
    for (const ListedFile& file : matches.files) {
      names.push_back(fs::path(file.path).lexically_relative(folder / ""));
    }
    return names;
  }
  Batch read(std::string_view data, std::string_view features) {
    return read_all(surveyed(load(data, features)));
  }
  static Job in_format_1(const Job& job) { return stored_job_from_json(to_json(job), "stored", 1); }

  void write_picture(const std::string& name) const { write(name, png_bytes({1, 1, 1, {7}})); }
  Names classes_of(const Job& job) { return class_names(surveyed(job).features[1]); }
  Names classes_of(std::string_view data) { return classes_of(load(data, kPictures)); }

  void commit(int number, std::string_view actions) const {
    write(fmt::format("lake/_delta_log/{:020}.json", number), actions);
  }
};

TEST_F(Folders, PassOverUnderscoredNamesWithAWarning) {
  for (const char* name : {"d/_stats.pb", "d/_old/a.csv", "d/_temporary/0/a.csv", "d/_col=1/a.csv",
                           "d/.hidden/a.csv", "d/a.csv"}) {
    write(name, "id\n1\n");
  }
  write_picture("d/_old/plot.png");
  EXPECT_THAT(found("train = 'd'"), ElementsAre("d/_col=1/a.csv", "d/a.csv"));
  EXPECT_THAT(found("train = 'd/*/*.csv'"), ElementsAre("d/_col=1/a.csv"));
  EXPECT_THAT(found("train = 'd/_o*/*.csv'"), ElementsAre("d/_old/a.csv"));
  EXPECT_THAT(find("train = ['d', 'd/_old', 'd/_stats.pb']").warnings, IsEmpty());

  surveyed(load("train = 'd'"));
  EXPECT_THAT(survey.warnings, ElementsAre(AllOf(HasSubstr("2 names"), HasSubstr("d/_old"),
                                                 HasSubstr("data.read_underscored"))));
  fs::remove(folder / "d/_old/plot.png");
  EXPECT_THAT(read_all(surveyed(in_format_1(load("train = 'd'")))).columns[0].numbers, SizeIs(4));

  write("only/_a.csv", "id\n1\n");
  EXPECT_THAT(found("train = 'only'"), ElementsAre(HasSubstr("data.read_underscored = true")));
}

TEST_F(Folders, ReadJsonFilesOnlyIfThereIsNothingElse) {
  write("d/part-0.json", "{}");
  write("d/README.md", "#");
  EXPECT_THAT(found("train = 'd'"), ElementsAre("d/part-0.json"));
  write("d/part-1.jsonl", "{}");
  EXPECT_THAT(found("train = 'd'"), ElementsAre("d/part-1.jsonl"));
  EXPECT_THAT(find("train = 'd'").warnings, ElementsAre(HasSubstr("part-0.json")));
}

TEST_F(Folders, HaveOneHoldoutHashForEveryEndingOfAName) {
  const auto hash_of = [&](const std::string& name) {
    write(name, "x");
    return find("train = '" + name + "'").name_hashes.at(0);
  };
  for (const char* ending :
       {"parquet", "snappy.parquet", "gz.parquet", "parquet.gzip", "arrow", "feather", "jsonl",
        "jsonl.zst", "csv.bz2", "CSV.XZ", "csv.zip", "zip"}) {
    EXPECT_EQ(hash_of(fmt::format("sales.eu.{}", ending)), hash_of("sales.eu.csv")) << ending;
  }
  EXPECT_NE(hash_of("sales.eu.zip"), hash_of("sales.us.zip"));
  EXPECT_NE(hash_of("sales.001"), hash_of("sales.002"));
}

TEST_F(Folders, PartitionsAreColumnsInEveryFormat) {
  write("d/Day=1/a.csv", "id\n10\n11\n");
  write("d/day=2.5/batch/a.rec", record(20));
  write("d/day=3/a.csv", "id,day\n30,4\n");
  write("d/day=__HIVE_DEFAULT_PARTITION__/a.csv", "id\n40\n");
  const Batch batch =
      read("train = 'd'", "id = { type = 'number' }\nday = { type = 'number', on_missing = -1 }");
  EXPECT_THAT(batch.columns[0].numbers, ElementsAre(1, 1, 2.5, 4, -1));
  EXPECT_THAT(batch.columns[1].numbers, ElementsAre(10, 11, 20, 30, 40));

  write("d/day=soon/a.csv", "id\n50\n");
  EXPECT_THAT(refusal(load("train = 'd/day=soon'", kWithDay)),
              HasSubstr(R"(has the column "day" from its folder's name, and "soon" is not a)"));
}

TEST_F(Folders, PartitionsCountFromTheRootAndThoseThatItLiesIn) {
  write("rate=1/d/day=7/shop=A%2FB+C%20%C3%A9/a.csv", "id\n1\n");
  for (const char* source : {"rate=1/d", "rate=1/d/day=7", "rate=1/d/day=7/*/*.csv",
                             "rate=1/d/day=7/shop=A%2FB+C%20%C3%A9/a.csv"}) {
    const std::string data = fmt::format("train = '{}'", source);
    const Batch batch = read(data, fmt::format("{}\nshop = {{ type = 'passthrough' }}", kWithDay));
    EXPECT_THAT(batch.columns[0].numbers, ElementsAre(7));
    EXPECT_EQ(batch.columns[2].cells.at(0).value, "A/B+C é");
    EXPECT_THAT(refusal(load(data, "id = { type = 'number', from = 'rate' }")),
                HasSubstr(R"(has no key or column "rate")"));
  }
  EXPECT_THAT(refusal(in_format_1(load("train = 'rate=1/d'", kWithDay))),
              HasSubstr(R"(has no key or column "day")"));
}

TEST_F(Folders, PartitionsGroupAndOrderASeries) {
  for (const char* name : {"shop=a/day=2", "shop=b/day=1", "shop=a/day=1", "shop=b/day=2"}) {
    write(fmt::format("d/{}/a.csv", name), "id\n1\n");
  }
  surveyed(load("train = 'd'\nwindow = { length = 1, order_by = 'day', group_by = 'shop' }",
                "id = { type = 'number', rows = 'past' }"));
  EXPECT_EQ(survey.train_examples, 2);
}

TEST_F(Folders, ARenamedPartitionIsChangedData) {
  write("d/day=1/a.csv", "id\n1\n");
  const Job saved = surveyed(load("train = 'd'", kWithDay));
  const std::vector<FileStamp> stamps = survey.train_files;
  fs::rename(folder / "d", folder / "moved");
  surveyed(load("train = 'moved'", kWithDay));
  EXPECT_NO_THROW(require_same_data(stamps, survey.train_files));

  fs::rename(folder / "moved/day=1", folder / "moved/day=2");
  const Job now = surveyed(load("train = 'moved'", kWithDay));
  EXPECT_THROW(require_same_data(stamps, survey.train_files), InputError);
  EXPECT_THAT(error_of([&] { require_same_files(saved.data.train, now.data.train); }),
              HasSubstr("day=2/a.csv has changed"));
}

TEST_F(Folders, EveryPartMustHaveTheColumns) {
  constexpr std::string_view kFeatures = "id = { type = 'number' }\ncity = { type = 'id' }";
  for (int part = 0; part < 40; ++part) {
    write(fmt::format("d/{}.csv", part), part == 3 ? "id,town\n1,a\n" : "id,city\n1,a\n");
  }
  const Job job = load("train = 'd'", kFeatures);
  const auto complaint = AllOf(HasSubstr(R"(d/3.csv has no key or column "city")"),
                               HasSubstr("data.allow_absent_columns"));
  EXPECT_THAT(refusal(job), complaint);

  // As with a file that the survey did not open.
  const auto files = make_files();
  const RecordSource source(*files, job, Split::train, {.files = find("train = 'd'").files});
  EXPECT_NO_THROW(source.read(2));
  EXPECT_THAT(error_of([&] { source.read(3); }), complaint);

  const Job lenient = load("train = 'd'\nallow_absent_columns = true", kFeatures);
  EXPECT_NO_THROW(require_resumable(job, lenient));
  for (const Job& allowed : {lenient, in_format_1(job)}) {
    EXPECT_EQ(read_all(surveyed(allowed)).size, 40);
    EXPECT_THAT(survey.warnings, Contains(HasSubstr("d/3.csv has no key")));
  }
}

TEST_F(Folders, ADeltaTableHasTheFilesOfItsLatestVersion) {
  for (const char* name : {"day=1/old", "day=1/new", "day=a%20b/kept", "uncommitted"}) {
    write(fmt::format("lake/{}.parquet", name), "x");
  }
  commit(0, R"({"metaData":{"configuration":{}}}
{"add":{"path":"day=1/old.parquet","deletionVector":null}}
{"add":{"path":"day=a%2520b/kept.parquet"}}
)");
  commit(1, R"({"add":{"path":"day=1/new.parquet"}}
{"remove":{"path":"day=1/old.parquet"}})");
  for (const char* source : {"lake", "lake/**/*.parquet", "."}) {
    EXPECT_THAT(found(fmt::format("train = '{}'", source)),
                ElementsAre("lake/day=1/new.parquet", "lake/day=a%20b/kept.parquet"));
  }
  EXPECT_THAT(found("train = 'lake/day=1'"), ElementsAre("lake/day=1/new.parquet"));

  for (const auto& [action, complaint] :
       {std::pair(R"({"add":{"path":"gone.parquet"}})", "lacks gone.parquet"),
        {R"({"add":{"path":"day=1/new.parquet","deletionVector":{}}})", "deletion vectors"},
        {R"({"metaData":{"configuration":{"delta.columnMapping.mode":"name"}}})", "column mapping"},
        {"{", "02.json is not valid JSON"}}) {
    commit(2, action);
    EXPECT_THAT(found("train = 'lake'"), ElementsAre(HasSubstr(complaint)));
  }
  fs::remove(folder / "lake/_delta_log/00000000000000000000.json");
  EXPECT_THAT(found("train = 'lake'"), ElementsAre(HasSubstr("whose log lacks 0000")));
  write("lake/.hoodie/hoodie.properties", "x");
  EXPECT_THAT(found("train = 'lake'"), ElementsAre(HasSubstr("Hudi")));
}

TEST_F(Folders, AnImagesClassIsTheFirstFolderUnderTheRoot) {
  for (const char* name : {"cat/may/1.png", "cat/2.png", "dog/june/3.png"}) {
    write_picture(fmt::format("all/train/{}", name));
    write_picture(fmt::format("all/test/{}", name));
    write_picture(fmt::format("days/day=1/{}", name));
  }
  for (const char* source : {"'all/train'", "'all/train/**/*.png'", "'days'"}) {
    EXPECT_THAT(classes_of(fmt::format("train = {}", source)), ElementsAre("cat", "dog"));
  }
  EXPECT_THAT(classes_of("train = ['all/train/cat/may', 'all/train/dog/june']"),
              ElementsAre("june", "may"));
  EXPECT_THAT(classes_of(in_format_1(load("train = 'all/train'", kPictures))),
              ElementsAre("cat", "june", "may"));
  EXPECT_THAT(refusal(load("train = 'all'", kPictures)),
              AllOf(HasSubstr("the classes test, train"), HasSubstr("data.class_folder")));

  write_picture("hive/day=1/label=cat/1.png");
  write_picture("hive/day=1/label=dog/1.png");
  EXPECT_THAT(classes_of("train = 'hive'"), ElementsAre("cat", "dog"));
}

TEST_F(Folders, ASampleOfImagesLearnsEveryFirstFolderAndNoOther) {
  for (int i = 0; i < 2000; ++i) write_picture(fmt::format("d/cat/{}.png", i));
  write_picture("d/dog/may/1.png");
  write_picture("d/fox/june/1.png");
  EXPECT_THAT(classes_of("train = 'd'\nsampling = 'quick'"), ElementsAre("cat", "dog", "fox"));
}

TEST_F(Folders, NoImageIsDroppedForItsName) {
  for (const char* name : {"_background_/1.png", "cat/_DSC0001.JPG", "cat/LICENSE_1.png",
                           "cat/a.jfif", "cat/download", "cat/wrong.bmp", "_temporary/1.png"}) {
    write_picture(fmt::format("d/{}", name));
  }
  write("d/cat/b.webp", webp_bytes({1, 1, 3, {7, 7, 7}}));
  write("d/cat/_notes.txt", "x");
  write("d/sources.csv", "a,b");
  write("d/cat/failed.jpg", "");
  const Batch batch = read("train = 'd'", kPictures);
  EXPECT_THAT(batch.columns[0].numbers, ElementsAre(7, 7, 7, 7, 7, 7, 7));
  EXPECT_THAT(batch.columns[1].classes, ElementsAre(0, 1, 1, 1, 1, 1, 1));
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("_notes.txt"), HasSubstr("failed.jpg")));
  EXPECT_THAT(found("train = 'd/*/*.png'"),
              ElementsAre("d/_background_/1.png", "d/cat/LICENSE_1.png"));
}

TEST_F(Folders, AnImageInAnotherFormatIsRefusedByName) {
  write_picture("d/cat/1.png");
  write_picture("d/dog/1.png");
  write("d/dog/2.gif", "GIF89a and so on");
  EXPECT_THAT(refusal(load("train = 'd'", kPictures)),
              AllOf(HasSubstr("d/dog/2.gif"), HasSubstr("raise data.max_bad_records")));
  EXPECT_EQ(read("train = 'd'\nmax_bad_records = 1", kPictures).omitted.damaged, 1);
  EXPECT_EQ(read_all(surveyed(in_format_1(load("train = 'd'", kPictures)))).size, 2);
  EXPECT_THAT(survey.warnings, Contains(HasSubstr("d/dog/2.gif")));

  fs::rename(folder / "d/dog/2.gif", folder / "d/dog/2");
  EXPECT_THAT(refusal(load("train = 'd'", kPictures)),
              AllOf(HasSubstr("d/dog/2"), HasSubstr("the image is GIF")));
}

}  // namespace
}  // namespace holdfast::folders_test
