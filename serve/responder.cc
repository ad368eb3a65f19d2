#include "serve/responder.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/features/image.h"
#include "data/series/series_rows.h"
#include "data/series/series_windows.h"
#include "model/predict/prediction_text.h"
#include "serve/body_file.h"
#include "serve/file_records.h"
#include "serve/json_records.h"

namespace holdfast {
namespace {

/// Skipped records take no place in a batch, but their lines take memory.
constexpr std::size_t kMostGaps = 1024;

void require_time(const PredictCall& call) {
  if (call.request.abandoned.stop_requested()) throw abandoned_error();
  if (awake_now() >= call.deadline) {
    throw HttpError(
        HttpStatus::unavailable,
        "the predictions were not made in time: the server is busy, or the request too large");
  }
}

/// The ids, and the steps of sequences, in a batch.
struct Items {
  std::size_t count = 0;
  /// The feature with the most items.
  const FeatureSpec* fullest = nullptr;
};

Items count_items(const Job& job, const Batch& batch) {
  Items items;
  std::size_t most = 0;
  for (std::size_t i = 0; i < job.features.size(); ++i) {
    const auto* number = std::get_if<NumberFeature>(&job.features[i].kind);
    const Column& column = batch.columns[i];
    const std::size_t count = number != nullptr && number->is_sequence()
                                  ? column.numbers.size() / step_width(*number)
                                  : column.ids.size();
    items.count += count;
    if (count < most) continue;
    most = count;
    items.fullest = &job.features[i];
  }
  return items;
}

std::string as_json(std::string lines) {
  std::ranges::replace(lines, '\n', ',');
  lines.pop_back();
  return "{\"predictions\":[" + std::move(lines) + "]}\n";
}

}  // namespace

Responder::Responder(const Job& job, PredictLimits limits)
    : limits_(limits),
      predictor_(job, nullptr),
      inputs_(predictor_.input_job(), job),
      writer_(inputs_.job()),
      entries_(inputs_.job()) {}

std::string Responder::answer(const PredictCall& call, WeightReader& weights) {
  require_time(call);
  // Without owning them, or an idle thread would keep an old model in memory.
  predictor_.set_weights({std::shared_ptr<void>(), &weights});
  std::string inflated;
  std::string_view body = call.request.body;
  const Compression compression = body_compression(call.request.content_encoding);
  if (compression != Compression::none && !body.empty()) {
    inflated = inflate_body(body, compression, limits_.body_bytes);
    body = inflated;
  }
  if (body.empty()) throw InputError("the request has no body");

  CallState state{.call = call};
  entries_.clear(batch_);
  const TakeRecords take = [&](const std::string& name, const OpenReader& open) {
    inputs_.job().data.window ? add_forecasts(name, open, state) : add_records(open, state);
  };
  const bool has_header = read(body, take, call);
  if (batch_.size + batch_.gaps.size() > 0) predict_batch(state);
  if (state.lines.empty()) throw InputError("the request has no rows");

  if (call.form.format == BodyFormat::json) return as_json(std::move(state.lines));
  if (call.form.format == BodyFormat::csv && call.form.has_header.value_or(has_header)) {
    state.lines.insert(0, header_line(TextFormat::csv, predictor_.answers()));
  }
  return std::move(state.lines);
}

bool Responder::read(std::string_view body, const TakeRecords& take,
                     const PredictCall& call) const {
  const BodyFormat format = body_format(call.content_type, body);
  std::string text;
  if (format != BodyFormat::image && format != BodyFormat::columns &&
      format != BodyFormat::tfrecord) {
    text = body_text(body, body_charset(call.request.content_type));
    body = text;
  }
  switch (format) {
    case BodyFormat::json:
      read_json_object(inputs_, body, take);
      break;
    case BodyFormat::json_lines:
      read_json_lines(inputs_, body, take);
      break;
    case BodyFormat::image:
      read_image(inputs_, body, take);
      break;
    case BodyFormat::libsvm:
      read_libsvm(inputs_, body, take);
      break;
    case BodyFormat::columns:
      read_columns(inputs_, body, limits_.column_bytes(), take);
      break;
    case BodyFormat::tfrecord:
      read_tfrecord(inputs_, body, take);
      break;
    case BodyFormat::csv:
      return read_table(inputs_, body, take);
  }
  return true;
}

void Responder::add_records(const OpenReader& open, CallState& state) {
  const std::unique_ptr<RecordReader> reader = open(inputs_.keys());
  const std::function<std::string()> place = [&] { return reader->place(); };
  Record record;
  for (RecordReader::Found found{}; (found = reader->next(record)) != RecordReader::Found::end;) {
    if (found == RecordReader::Found::record) count_images(record, *reader, state);
    entry_.clear();
    writer_.write(found, record, *reader, entry_);
    add_entry(place, state);
  }
}

void Responder::add_forecasts(const std::string& name, const OpenReader& open, CallState& state) {
  const Job& job = inputs_.job();
  const SeriesTable table(job, name, open, limits_.added_rows());
  const PreparedRows rows(table, job);
  const WindowSpec& window = job.data.window.value();
  const std::size_t needed = window.length + (reads_future(job) ? window.horizon : 0);
  for (const Series& series : table.series()) {
    if (series.size() < needed) {
      throw InputError(fmt::format("{}: {} has {}, and data.window needs {}", name,
                                   table.name_of(series), counted(series.size(), "row"), needed));
    }
    const std::size_t start = series.end - needed;
    if (!rows.is_whole(start)) throw InputError(rows.flaw_of(table, job, start));
    rows.write_entry(start, entry_);
    add_entry([&] { return name + ", " + table.name_of(series); }, state);
  }
}

void Responder::count_images(const Record& record, const RecordReader& reader,
                             CallState& state) const {
  for (std::size_t i = 0; i < record.fields.size(); ++i) {
    const Key& key = inputs_.keys()[i];
    if (key.use != Key::Use::image) continue;
    for (const std::string_view file : record.fields[i].texts) state.pixels += count_pixels(file);
    if (state.pixels <= limits_.pixels()) continue;
    throw too_large(fmt::format("{}: with {}, the images have more than {}", reader.place(),
                                in_quotes(key.name), counted(limits_.pixels(), "pixel")));
  }
}

void Responder::add_entry(const std::function<std::string()>& place, CallState& state) {
  require_time(state.call);
  const EntryKind kind = entries_.open(entry_.data(), false);
  if (kind == EntryKind::damaged) throw InputError(entries_.damage());
  if (kind == EntryKind::missing) {
    batch_.gaps.push_back(static_cast<std::uint32_t>(batch_.size));
  } else {
    entries_.append(batch_);
    const Items items = count_items(inputs_.job(), batch_);
    if (items.count - std::exchange(state.items, items.count) > limits_.items()) {
      throw too_large(fmt::format("{}: with features.{}, it has more than {} ids and steps",
                                  place(), items.fullest->name, with_commas(limits_.items())));
    }
  }
  if (batch_.size == predictor_.batch_size() || batch_.gaps.size() == kMostGaps ||
      state.items > limits_.items()) {
    predict_batch(state);
  }
}

void Responder::predict_batch(CallState& state) {
  try {
    predictor_.prepare({&batch_, 1});
  } catch (const InputError& error) {
    // What is wrong with the model's files is not the client's fault.
    throw Error(error.what());
  }
  predictor_.predict(0);
  append_lines(state.call.form.format == BodyFormat::csv ? TextFormat::csv : TextFormat::json_lines,
               predictor_.answers(), batch_, state.lines);
  entries_.clear(batch_);
  state.items = 0;
  if (state.lines.size() > limits_.answer_bytes()) {
    throw too_large("the answer would have more than " + counted(limits_.answer_bytes(), "byte"));
  }
}

}  // namespace holdfast
