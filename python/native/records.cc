// What `holdfast.Records` calls: a job's data and features without its model.

#include <algorithm>

#include "core/base/text.h"
#include "core/job/data_schema.h"
#include "core/job/features.h"
#include "core/job/features_schema.h"
#include "core/job/following.h"
#include "core/job/job_file.h"
#include "core/job/json_text.h"
#include "core/job/references.h"
#include "core/job/window_schema.h"
#include "data/listing.h"
#include "data/segments.h"
#include "data/survey.h"
#include "launch/followed_data.h"
#include "launch/preflight.h"
#include "python/native/handle.h"
#include "report/console.h"
#include "report/event.h"

namespace holdfast {
namespace {

constexpr std::string_view kRecordsOrigin = "holdfast.Records";

void set_folder(Value& value, const std::string& folder) {
  value.folder = folder;
  for (Value& item : value.items) set_folder(item, folder);
}

void describe_records(Table& table, Job& job) {
  table.required("data", job.data, form::TableOf<DataSpec>{describe_data});
  table.required("features", job.features, FeaturesForm{});
}

Job records_in(const Json& arguments) {
  Value root = parse_json(arguments.at("keys").dump(), kRecordsOrigin);
  set_folder(root, path_in(arguments.at("folder")));
  assign_paths(root);
  Job job;
  form::TableOf<Job>{describe_records}.read(root, job);
  check_sources(root, job);
  check_following(root, job);
  resolve_window(root, job);
  for (const FeatureSpec& feature : job.features) {
    if (!is_boxes(feature)) continue;
    refuse(root.at("features").at(feature.name), "is boxes, which only a built-in model can read");
  }
  return job;
}

/// The keys of `[data]` and `[features]`, with absolute paths and every default.
Json settled_keys(const Job& job) {
  return Json::parse(format_json(form::TableOf<Job>{describe_records}.write(job)));
}

/// Data that has been surveyed. It holds no thread and no open file.
struct SurveyedRecords final : Handle {
  Job job;
};

/// For one thread at a time. It has threads of its own, so it must not be forked.
struct RecordsReader final : Handle {
  std::unique_ptr<Dataset> data;
  Batch batch;
};

Json describe_survey(const Job& job, const DataSurvey& survey) {
  Json classes = Json::object();
  for (const FeatureSpec& feature : job.features) {
    if (!std::holds_alternative<ClassFeature>(feature.kind)) continue;
    classes[feature.name] = {{"count", class_count(feature)}, {"names", class_names(feature)}};
  }
  Json stamps = Json::array();
  for (const FileStamp& stamp : survey.train_files) stamps.push_back(stamp.digest);
  const auto& listing = job.data.train.listing;
  return {{"keys", settled_keys(job)},
          {"classes", classes},
          {"train_examples", survey.train_examples},
          {"likely_train_examples", survey.likely_train_examples},
          {"eval_examples", survey.eval_examples},
          {"train_listing", listing ? *listing : ""},
          {"train_digests", stamps},
          {"eval_digest", digest_eval_data(job)},
          {"notes", survey.notes},
          {"warnings", survey.warnings}};
}

/// Surveys the first segment that is there. A job that has begun in `model_dir` keeps what it has
/// learnt, and needs the segment only to try the user's code.
DataSurvey survey_followed(Job& job, const std::optional<std::string>& model_dir,
                           const Log& progress) {
  job.provider = "pytorch";
  const bool has_begun = resume_features(job, model_dir).has_value();
  const Log say = [](std::string_view line) { StandardConsole(false).say(line); };
  job.data.train.listing = nullptr;
  Job first = job;
  first.data.train = {.patterns = {first_segment(job, unix_time(), progress ? say : Log())}};
  first.data.allow_leaks |= has_begun;
  DataSurvey survey = survey_data(first, std::array{Split::train, Split::eval}, progress);
  first.data.train.patterns = job.data.train.patterns;
  if (has_begun) {
    first.features = job.features;
    first.data.table = job.data.table;
    first.data.allow_leaks = job.data.allow_leaks;
  }
  job = std::move(first);
  survey.train_files = followed_stamps();
  survey.train_examples = 0;
  return survey;
}

template <class Element>
Json array_fields(const std::vector<Element>& elements) {
  return Json::array({address_of(elements.data()), elements.size()});
}

Json cell_values(const std::vector<Cell>& cells) {
  Json values = Json::array();
  for (const Cell& cell : cells) {
    if (cell.type == Cell::Type::missing) values.push_back(nullptr);
    if (cell.type == Cell::Type::text) values.push_back(cell.value);
    if (cell.type == Cell::Type::json || cell.type == Cell::Type::real)
      values.push_back(Json::parse(cell.value));
  }
  return values;
}

}  // namespace

/// Checks the keys, and opens no file.
extern "C" char* holdfast_settle_records(const char* text) {
  return answer(text, [](const Json& arguments) { return settled_keys(records_in(arguments)); });
}

/// Lists and checks the files, and learns from the training data what the features lack. `job` and
/// `model_dir` are those of `fit`, or null. Without `trains`, `data.train` is not looked at.
extern "C" char* holdfast_survey_records(const char* text) {
  return answer(text, [](const Json& arguments) {
    auto records = std::make_unique<SurveyedRecords>();
    Job& job = records->job = records_in(arguments);
    if (!arguments.at("trains")) job.data.train = {};
    const Json& fit = arguments.at("job");
    const Job run = fit.is_null() ? Job() : job_from_json(fit.dump(), kRecordsOrigin);
    job.eval = run.eval;
    const std::vector<Split> splits =
        arguments.at("trains") ? std::vector{Split::train, Split::eval} : std::vector{Split::eval};
    // Only in `fit` is this process the job's, which a wait may end.
    const Log progress =
        fit.is_null() ? Log() : watch_survey(from_seconds(run.cluster.wait_seconds));
    // The seed comes later, so that what the user has read of the features is what `fit` learns.
    const Json& model_dir = arguments.at("model_dir");
    const DataSurvey found =
        job.data.follow
            ? survey_followed(
                  job, model_dir.is_null() ? std::nullopt : std::optional(path_in(model_dir)),
                  progress)
            : survey_data(job, splits, progress);
    Json survey = describe_survey(job, found);
    job.seed = run.seed;
    survey["handle"] = hand_over(std::move(records));
    return survey;
  });
}

/// `segment` is the listing of one, to train on or to score, or else null.
extern "C" char* holdfast_open_records(const char* text) {
  return answer(text, [](const Json& arguments) -> Json {
    auto reader = std::make_unique<RecordsReader>();
    const Job& job = handle_in<SurveyedRecords>(arguments.at("records")).job;
    const bool trains = arguments.at("trains");
    const Json& segment = arguments.at("segment");
    reader->data = segment.is_null() ? open_dataset(job, trains ? Split::train : Split::eval)
                                     : open_segment_data(job, {.listing = segment}, !trains);
    return hand_over(std::move(reader));
  });
}

/// Reads a slice. Its columns are in the order of the features' names, and last until the next.
extern "C" char* holdfast_read_records(const char* text) {
  return answer(text, [](const Json& arguments) {
    auto& reader = handle_in<RecordsReader>(arguments.at("reader"));
    const Json& from = arguments.at("cursor");
    const Cursor next =
        reader.data->read({.lane = lane_at(arguments.at("lane").get<std::uint32_t>()),
                           .lanes = arguments.at("lanes"),
                           .examples = arguments.at("examples"),
                           .from = {from.at(0), from.at(1), from.at(2), from.at(3)}},
                          reader.batch);
    const Batch& batch = reader.batch;
    Json columns = Json::array();
    for (const Column& column : batch.columns) {
      columns.push_back({{"numbers", array_fields(column.numbers)},
                         {"lengths", array_fields(column.lengths)},
                         {"ids", array_fields(column.ids)},
                         {"classes", array_fields(column.classes)},
                         {"cells", cell_values(column.cells)}});
    }
    return Json{{"examples", batch.size},
                {"next", {next.epoch, next.window, next.taken, next.dry}},
                {"missing", batch.omitted.missing},
                {"damaged", batch.omitted.damaged},
                {"damage", batch.damage},
                {"columns", columns}};
  });
}

}  // namespace holdfast
