#include <cmath>

#include "core/job/features.h"
#include "data/features/label_map.h"
#include "tests/data/source_test.h"
#include "tests/formats/samples.h"

namespace holdfast::boxes_test {
namespace {

constexpr std::string_view kMapped = R"(count = 2, label_map = "map.pbtxt")";
constexpr Box kBox{0.125F, 0.25F, 0.5F, 0.75F};

std::string object(std::string_view key, std::string_view feature) {
  return keyed(fmt::format("image/object/{}", key), feature);
}

std::string corners(const std::vector<Box>& boxes, std::string_view prefix = "image/object") {
  std::string keys;
  for (const auto& [name, edge] : {std::pair("ymin", &Box::top),
                                   {"xmin", &Box::left},
                                   {"ymax", &Box::bottom},
                                   {"xmax", &Box::right}}) {
    std::vector<float> values;
    values.reserve(boxes.size());
    for (const Box& box : boxes) values.push_back(box.*edge);
    keys += keyed(fmt::format("{}/bbox/{}", prefix, name), float_list(values));
  }
  return keys;
}

std::string labels(const std::vector<std::int64_t>& ids) {
  return object("class/label", int_list(ids));
}
std::string texts(const std::vector<std::string>& names) {
  return object("class/text", bytes_list(names));
}

/// The boxes are the first column.
class Boxes : public SourceTest {
 protected:
  Boxes() {
    write("map.pbtxt",
          "item { id: 7 name: '/m/02' display_name: 'dog' } item { id: 1 name: 'cat' }");
  }

  Job job_of(const std::vector<std::string>& examples, std::string_view keys = kMapped) const {
    std::string bytes;
    for (const std::string& example : examples)
      bytes += framed(keyed("id", int_list({0})) + example);
    write("train", bytes);
    return load(R"(train = "train")",
                fmt::format("id = {{ type = 'number' }}\nboxes = {{ type = 'boxes', {} }}", keys));
  }

  std::vector<std::uint32_t> classes_of(const std::string& keys, std::string_view feature) {
    const Batch batch = read_all(surveyed(job_of({corners({kBox, kBox}) + keys}, feature)));
    return {batch.columns[0].boxes.at(0).label, batch.columns[0].boxes.at(1).label};
  }
};

TEST_F(Boxes, AreClampedAndThoseWithoutAreaAreCounted) {
  constexpr Box kPoint{0.5F, 0.5F, 0.5F, 0.5F};
  const Batch batch = read_all(surveyed(
      job_of({corners({kBox, kPoint, {-0.01F, 0.5F, 0.5F, 1.05F}}) + labels({7, 1, 1}) +
                  object("is_crowd", int_list({0, 0, 1})),
              "", corners({}) + labels({}),
              corners({{0.5F, 0.5F, 0.25F, 0.25F}, {1.01F, 0, 1.02F, 1}}) + labels({1, 1})})));
  EXPECT_THAT(batch.columns[0].lengths, ElementsAre(2, 0, 0, 0));
  EXPECT_THAT(batch.columns[0].boxes,
              ElementsAre(LabelledBox{kBox, 1}, LabelledBox{{0, 0.5F, 0.5F, 1}, 0, true}));
  EXPECT_EQ(batch.omitted.counters[kBoxesWithoutArea], 3);
  EXPECT_EQ(batch.omitted.counters[kImagesWithoutBoxes], 3);
  EXPECT_EQ(batch.omitted.total(), 0);
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("3 boxes without area"),
                                           HasSubstr("3 of 4 records in data.train have no box")));
}

TEST_F(Boxes, TextOverridesTheLabelIfClassesHaveNames) {
  EXPECT_THAT(classes_of(labels({7, 1}), kMapped), ElementsAre(1, 0));
  EXPECT_THAT(classes_of(labels({7, 99}) + texts({"cat", "dog"}), kMapped), ElementsAre(0, 1));
  EXPECT_THAT(classes_of(texts({"/m/02", "cat"}), kMapped), ElementsAre(1, 0));
  EXPECT_THAT(classes_of(labels({1, 2}) + texts({"b", ""}), "names = ['a', 'b']"),
              ElementsAre(1, 1));
  EXPECT_THAT(classes_of(labels({3, 1}) + texts({"a", "b"}), "count = 3"), ElementsAre(2, 0));
}

TEST_F(Boxes, DamageNamesItsCause) {
  const std::string one = corners({kBox});
  const std::vector<std::pair<std::string, std::string>> cases = {
      {corners({{0, 0, 1, 412}}) + labels({1}),
       R"(bbox/xmax" holds 412, which seems to be in pixels)"},
      {corners({{-0.5F, 0, 1, 1}}) + labels({1}), R"(bbox/ymin" holds -0.5, which is far outside)"},
      {corners({{0, NAN, 1, 1}}) + labels({1}), R"(bbox/xmin" holds nan)"},
      {one + object("bbox/ymax", float_list({})),
       R"(bbox/ymax" has 0 values, but bbox/ymin has 1)"},
      {one + object("bbox/ymax", bytes_list({"1"})), R"(bbox/ymax" holds the text "1")"},
      {one + labels({1, 1}), R"(class/label" has 2 values)"},
      {labels({1}), R"(class/label" has 1 value, but bbox/ymin has 0)"},
      {one + object("class/text", int_list({1})), "holds numbers, not text"},
      {one + labels({2}), "holds 2, which no item of features.boxes.label_map has"},
      {one + labels({0}), "0 is the background"},
      {one + texts({"Cat"}), R"(not among the classes of features.boxes; the nearest is "cat")"},
      {one, "a box needs a class"},
  };
  for (const auto& [example, complaint] : cases) {
    Job job = job_of({one + labels({1}), example});
    EXPECT_THAT(refusal(job), AllOf(HasSubstr("train, offset"), HasSubstr(complaint)));
    job.data.max_bad_records = 1;
    const Batch batch = read_all(surveyed(job));
    EXPECT_EQ(batch.omitted.damaged, 1);
    EXPECT_THAT(batch.columns[0].lengths, ElementsAre(1));
  }
  EXPECT_THAT(refusal(job_of({one + labels({3})}, "count = 2")), HasSubstr("are 1 to 2"));
  EXPECT_THAT(refusal(job_of({one + texts({"a"})}, "count = 2")), HasSubstr("needs a label_map"));
}

TEST_F(Boxes, DataWithoutAnyIsRefused) {
  const std::string elsewhere =
      corners({kBox}, "things") + keyed("things/class/label", int_list({1}));
  EXPECT_THAT(refusal(job_of({elsewhere})), HasSubstr(R"(set from = "things")"));
  EXPECT_EQ(refusal(job_of({elsewhere}, "count = 1, from = 'things'")), "accepted");
  EXPECT_THAT(refusal(job_of({object("box/ymin", float_list({0}))})),
              HasSubstr(R"(the nearest is "image/object/box/ymin")"));
  EXPECT_THAT(refusal(job_of({corners({})})), HasSubstr("is empty in each"));
  EXPECT_THAT(refusal(job_of({corners({{0.5F, 0.5F, 0.1F, 0.1F}})})),
              HasSubstr("no xmax and ymax"));

  const Job job = job_of({});
  write("train", "id,boxes\n1,2\n");
  EXPECT_THAT(refusal(job), HasSubstr("data.train cannot hold features.boxes: its format is CSV"));
}

TEST_F(Boxes, TheLabelMapIsCheckedWithTheRest) {
  EXPECT_THAT(refusal(job_of({}, "count = 3, label_map = 'map.pbtxt'")),
              HasSubstr("but features.boxes.count is 3: set it to 2"));
  Job job = job_of({}, "count = 2, label_map = 'mop.pbtxt'");
  std::filesystem::remove(folder / "train");
  EXPECT_THAT(refusal(job), AllOf(HasSubstr("2 problems"), HasSubstr("features.boxes.label_map"),
                                  HasSubstr("map.pbtxt"), HasSubstr("data.train")));
  // As a server's host does.
  EXPECT_NO_THROW(survey_data(job, {}));
}

TEST_F(Boxes, ASurveyedJobNeedsNoLabelMapAndResumesOnlyWithTheSame) {
  const Job job = job_of({corners({kBox}) + labels({1})});
  const Job saved = job_from_json(to_json(surveyed(job)), "manifest");
  EXPECT_THAT(class_names(saved.features[0]), ElementsAre("cat", "dog"));
  EXPECT_THAT(to_json(saved), Not(HasSubstr("map.pbtxt")));

  write("map.pbtxt",
        "item { id: 1 name: 'cat' }\nitem { id: 7 name: '/m/02' display_name: 'dog' }");
  EXPECT_EQ(error_of([&] { require_same_labels(saved, surveyed(job)); }), "accepted");
  write("map.pbtxt",
        "item { id: 1 name: 'a' display_name: 'x' } item { id: 7 name: 'b' display_name: 'x' }");
  EXPECT_THAT(error_of([&] { require_same_labels(saved, surveyed(job)); }),
              HasSubstr(R"(had "cat" with the id 1 where it now has "a" with the id 1)"));
  std::filesystem::remove(folder / "map.pbtxt");
  EXPECT_EQ(read_all(surveyed(saved)).columns[0].boxes.size(), 1);
}

TEST_F(Boxes, ImagesComeWithTheirFramesAndFilesInEveryEpoch) {
  const std::string wide = png_bytes(plain_picture(2, 4, {9}));
  const std::string tall = jpeg_bytes(plain_picture(8, 2, {9}));
  write("photos/a.png", wide);
  write("photos/b.jpg", tall);
  Job job = load(
      "train = 'photos'\nshuffle = false",
      "id = { type = 'image', from = 'image/encoded', height = 8, width = 8, resize = 'pad' }");
  EXPECT_THAT(read_all(surveyed(job)).columns[0].cells, testing::IsEmpty());
  std::get<ImageFeature>(job.features[0].kind).keep_files = true;
  const std::unique_ptr<Dataset> data = open_dataset(surveyed(job), Split::train);
  Batch batch;
  for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
    data->read({.examples = 2, .from = {.epoch = epoch}}, batch);
    const Column& column = batch.columns[0];
    EXPECT_THAT(column.frames, ElementsAre(Box{0.25F, 0, 0.75F, 1}, Box{0, 0.375F, 1, 0.625F}));
    EXPECT_THAT(column.cells, ElementsAre(testing::Field(&Cell::value, wide),
                                          testing::Field(&Cell::value, tall)));
  }
}

TEST_F(Boxes, TurnWithTheImageThatTheyMark) {
  Picture sideways = plain_picture(4, 2, {9, 9, 9, 0});
  sideways.exif = exif_bytes(6);
  write("train",
        framed(keyed("a", bytes_list({png_bytes(plain_picture(1, 1, {9}))})) +
               keyed("photo", bytes_list({png_bytes(sideways)})) + corners({kBox}) + labels({1})));
  write("job.toml", R"(data.train = "train"
[features]
a = { type = "image", height = 1, width = 1 }
boxes = { type = "boxes", count = 1 }
photo = { type = "image", height = 1, width = 1, resize = "stretch" }
[model]
layers = [{ type = "ssd", input = "photo" }]
loss = { type = "ssd", target = "boxes" })");
  const Job job = load_job(folder / "job.toml");
  const Batch now = read_all(surveyed(job));
  EXPECT_EQ(now.columns[1].boxes.at(0).box, (Box{0.25F, 0.5F, 0.75F, 0.875F}));
  EXPECT_THAT(now.columns[2].numbers, ElementsAre(255, 255, 255));

  const Job released = stored_job_from_json(to_json(job), "stored", 1);
  const Batch before = read_all(surveyed(released));
  EXPECT_EQ(before.columns[1].boxes.at(0).box, kBox);
  EXPECT_THAT(before.columns[2].numbers, ElementsAre(9, 9, 9));
  // A warm start may take all of such a job's state.
  EXPECT_THAT(changes_of_features(released, job), testing::IsEmpty());
}

TEST_F(Boxes, BloodCellsHaveTheirs) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  const std::string blood = shared_folder() / "data/blood";
  const Job job = surveyed(
      load(fmt::format("train = '{0}/train_*'\neval = '{0}/eval_*'", blood),
           fmt::format("id = {{ type = 'number', from = 'image/height' }}\n"
                       "boxes = {{ type = 'boxes', count = 3, label_map = '{}/label_map.pbtxt' }}",
                       blood)));
  EXPECT_THAT(class_names(job.features[0]), ElementsAre("RBC", "WBC", "Platelets"));
  const Batch train = read_all(job);
  const Batch eval = read_all(job, Split::eval);
  EXPECT_EQ(train.size, 292);
  EXPECT_EQ(eval.size, 72);
  EXPECT_EQ(train.omitted.counters[kBoxesWithoutArea] + eval.omitted.counters[kBoxesWithoutArea],
            2);
  EXPECT_EQ(train.columns[0].boxes.size() + eval.columns[0].boxes.size(), 4886);
}

}  // namespace
}  // namespace holdfast::boxes_test
