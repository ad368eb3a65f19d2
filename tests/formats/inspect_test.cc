#include <fmt/core.h>

#include "tests/formats/samples.h"
#include "tests/support/job_test.h"
#include "tests/support/tfrecord.h"

namespace holdfast::inspect_test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Inspect : public JobTest {
 protected:
  std::string inspect(const std::string& arguments, int status = 0) {
    return run("holdfast inspect " + arguments, status).output();
  }

  /// Pastes the proposal into a job, and returns how many examples an epoch of it has.
  std::uint64_t train_on_proposal(const std::string& source, const std::string& input,
                                  const std::string& first_layer = "flatten") {
    const std::string shown = inspect(source);
    write_file(
        path("pasted.toml"),
        fmt::format(R"([data]
train = "{}"
{}
[model]
layers = [{{ type = "{}", name = "first", input = "{}" }},
          {{ type = "dense", name = "out", units = 2 }}]
loss = {{ type = "softmax_cross_entropy", target = "label" }}
)",
                    source, shown.substr(shown.find("# For the job file")), first_layer, input));
    run("holdfast train pasted.toml --model-dir out --workers 1");
    return result().examples;
  }
};

TEST_F(Inspect, ProposesFeaturesThatTrainOnATable) {
  write_file(path("rain.csv"),
             "Report\r\nCity;\"Mean\nRain (mm)\";Days;Note;Label\r\nKöln;12,5;NA;a;1\r\n"
             "Oslo;0,25;3;b;0\r\nOslo;1,5;;c;1\r\nKöln;2;4;d;0\r\n");
  EXPECT_THAT(inspect("rain.csv"),
              AllOf(HasSubstr("with decimal commas"), HasSubstr("records: 4\n"), HasSubstr("12.5"),
                    HasSubstr("\"Köln\", \"Oslo\""), HasSubstr("missing = [\"NA\"]"),
                    HasSubstr(R"(note = { type = "passthrough", from = "Note" })")));
  EXPECT_EQ(train_on_proposal("rain.csv", "mean_rain_mm"), 4);
}

TEST_F(Inspect, ShowsPartitionsWhichPredictAlsoReads) {
  for (const std::string part : {"label=0/day=3", "label=1/day=4"}) {
    std::filesystem::create_directories(path(part));
    write_file(path(part + "/part.rec"), framed(keyed("x", int_list({1}))));
  }
  EXPECT_THAT(inspect("'label=*'"),
              AllOf(HasSubstr("partitioned by label, day"), HasSubstr("integer  3 to 4")));
  write_file(path("job.toml"), R"(data.train = "label=*"
features = { day = { type = "number", shape = [1] }, label = { type = "class", count = 2 } }
model.layers = [{ type = "dense", units = 2 }]
model.loss = { type = "softmax_cross_entropy", target = "label" })");
  run("holdfast train job.toml --model-dir out --workers 1");
  for (const std::string data : {"label=0 --data label=1/day=4", "'label=*'"}) {
    run("holdfast predict out --data " + data + " > answers");
    EXPECT_EQ(std::ranges::count(read_file(path("answers")), '\n'), 2);
  }
  EXPECT_THAT(run("holdfast predict out --data label=0 --data label=2", 2).errors(),
              HasSubstr("label=2 does not exist"));
}

TEST_F(Inspect, ProposesFeaturesThatTrainOnLibsvm) {
  write_file(path("a.txt"), "+1 1:0.5 9:1\n-1 2:1\n-1 3:1\n");
  EXPECT_THAT(inspect("a.txt"),
              AllOf(HasSubstr("indices 1 to 9"), HasSubstr(R"(features = { type = "id" })")));
  EXPECT_EQ(train_on_proposal("a.txt", "features", "linear"), 3);
}

TEST_F(Inspect, ProposesIdsForManyValuesThatComeBack) {
  std::string table = "shop,user_id,order_id,serial,price\n";
  for (int row = 0; row < 3000; ++row) {
    table += fmt::format("s{0},{0},{1},n{1},{0}\n", row % 1500, row);
  }
  write_file(path("a.csv"), table);
  EXPECT_THAT(inspect("a.csv"), HasSubstr(R"(shop = { type = "id" }
user_id = { type = "id" }
order_id = { type = "passthrough" }
serial = { type = "passthrough" }
price = { type = "number" })"));
}

TEST_F(Inspect, ProposesNothingThatSkipsOrDamagesRows) {
  std::string table = "ticket,alley,age,label\n";
  for (int row = 0; row < 200; ++row) {
    table += fmt::format("{}{},{},{},{}\n", row / 2 % 4 == 0 ? "PC " : "", 1000 + (row * 2 / 3),
                         row % 9 == 0 ? row % 2 == 0 ? "paved" : "gravel" : "NA",
                         row % 50 == 0 ? "NA" : std::to_string(row % 70), row % 2);
  }
  write_file(path("a.csv"), table);
  EXPECT_THAT(inspect("a.csv"), HasSubstr(R"(alley = { type = "id" }
age = { type = "number", on_missing = "median" })"));
  EXPECT_EQ(train_on_proposal("a.csv", "age"), 200);
}

TEST_F(Inspect, ProposesAnImageAndItsBoxes) {
  std::string example = keyed("image/encoded", bytes_list({png_bytes(plain_picture(2, 3, {1}))})) +
                        keyed("image/filename", bytes_list({"a.png"})) +
                        keyed("image/height", int_list({2})) +
                        keyed("image/object/class/label", int_list({4, 1}));
  for (const std::string edge : {"ymin", "xmin", "ymax", "xmax"}) {
    example +=
        keyed("image/object/bbox/" + edge, float_list({0.5F, edge.ends_with("max") ? 1.0F : 0.0F}));
  }
  write_file(path("numbered"), framed(example) + framed(example));
  EXPECT_THAT(inspect("numbered"), testing::EndsWith(R"([features]
image = { type = "image", from = "image/encoded", height = 2, width = 3, channels = 1, divide_by = 255 }
image_filename = { type = "passthrough", from = "image/filename" }
# With a label map, give count and label_map = "label_map.pbtxt" instead.
boxes = { type = "boxes", count = 4 }
)"));
  write_file(path("named"),
             framed(example + keyed("image/object/class/text", bytes_list({"dog", "cat"}))));
  EXPECT_THAT(inspect("named"), HasSubstr(R"(boxes = { type = "boxes", names = ["cat", "dog"] })"));
}

TEST_F(Inspect, ProposesFeaturesThatTrainOnAnArchive) {
  write_file(path("a.npz"),
             zip_bytes({{"x_train.npy", npy_bytes("|u1", "(3, 2, 2)", "abcdefghijk\xFF")},
                        {"label_train.npy", npy_bytes("|u1", "(3,)", {"\0\1\1", 3})},
                        {"x_test.npy", npy_bytes("|u1", "(1, 2, 2)", "abcd")},
                        {"label_test.npy", npy_bytes("|u1", "(1,)", "\1")}},
                       {.is_deflated = true}));
  EXPECT_THAT(inspect("a.npz"), HasSubstr("shape = [2, 2], divide_by = 255"));
  EXPECT_EQ(train_on_proposal("a.npz", "x"), 3);
}

TEST_F(Inspect, ProposesFeaturesThatTrainOnImages) {
  std::filesystem::create_directories(path("pets/cat"));
  std::filesystem::create_directories(path("pets/dog"));
  write_file(path("pets/cat/1.png"), png_bytes(plain_picture(4, 4, {9})));
  write_file(path("pets/dog/1.jpg"), jpeg_bytes(plain_picture(8, 6, {1, 2, 3})));
  write_file(path("pets/dog/.DS_Store"), "\1\1\1");
  EXPECT_THAT(inspect("pets"), AllOf(HasSubstr("files: 2,"), HasSubstr("\"cat\", \"dog\"")));
  EXPECT_EQ(train_on_proposal("pets", "image"), 2);
}

TEST_F(Inspect, NamesDamageAndTakesItsRemedy) {
  write_file(path("a.csv"), "a;b\nx;1,234\ny;2\n");
  EXPECT_THAT(run("holdfast inspect a.csv", 2).errors(), HasSubstr("a.csv, line 2: column \"b\""));
  EXPECT_THAT(inspect("a.csv --set data.decimal=,"), HasSubstr("1.234 to 2"));
  EXPECT_THAT(refusal_of("holdfast inspect b.csv"), HasSubstr("a.csv"));
}

TEST_F(Inspect, WarnsOfNumbersThatItTakesForText) {
  write_file(path("a.csv"), "height,rain,grade\n\"1,200.5\",3 mm,9th\n\"2,310.5\",-4.5 mm,10th\n");
  EXPECT_THAT(run("holdfast inspect a.csv").errors(),
              AllOf(Not(HasSubstr("height")), HasSubstr("column \"rain\" is taken for text"),
                    Not(HasSubstr("grade"))));
  EXPECT_THAT(inspect("a.csv"), HasSubstr("1200.5 to 2310.5"));
}

TEST_F(Inspect, SpellsOutControlCharacters) {
  write_file(path("a.csv"), "na\x1b[2Jme,b\n\x1b[31mred\u009B,1\n");
  EXPECT_THAT(inspect("a.csv"),
              AllOf(HasSubstr("\\x1b[31mred"), Not(HasSubstr("\x1b")), Not(HasSubstr("\u009B"))));
}

TEST_F(Inspect, ListsTheTensorsOfWhatAJobWrites) {
  run("holdfast train job.toml --model-dir out --workers 1 --set train.max_steps=3");
  for (const char* name : {"out", "out/checkpoints/step-3/", "out/checkpoints/step-3/manifest.json",
                           "out/export", "out/export/model.safetensors"}) {
    EXPECT_THAT(inspect(name), testing::ContainsRegex("\\.kernel +F32 +\\[64, ")) << name;
  }
  std::filesystem::resize_file(path("out/export/model.safetensors"), 1000);
  EXPECT_THAT(refusal_of("holdfast inspect out/export"), HasSubstr("cut short"));
}

}  // namespace
}  // namespace holdfast::inspect_test
