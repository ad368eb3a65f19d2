#include "report/tensorboard.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "core/base/hash.h"
#include "core/storage/file.h"
#include "core/storage/url.h"

namespace holdfast {
namespace {

using protozero::pbf_writer;

// Fields of event.proto and summary.proto.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueScalar = 2;
constexpr int kValueImage = 4;
constexpr int kImageHeight = 1;
constexpr int kImageWidth = 2;
constexpr int kImageColorspace = 3;
constexpr int kImageEncoded = 4;

constexpr int kStatusStart = 1;
constexpr int kColorspaceRgb = 3;

/// An object in a bucket that has reached this size is followed by a new one.
constexpr std::size_t kFullObjectBytes = std::size_t{256} << 10U;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <class Fill>
std::string event_record(Step step, double time, const Fill& fill) {
  std::string event;
  pbf_writer writer(event);
  writer.add_double(kEventWallTime, time);
  writer.add_uint64(kEventStep, step);
  fill(writer);
  const std::string length = bytes_of(std::uint64_t{event.size()});
  return length + bytes_of(masked_crc(length)) + event + bytes_of(masked_crc(event));
}

void add_scalar(pbf_writer& summary, const std::string& tag, double number) {
  pbf_writer value(summary, kSummaryValue);
  value.add_string(kValueTag, tag);
  value.add_float(kValueScalar, static_cast<float>(number));
}

void add_image(pbf_writer& summary, const EvalImage& eval_image) {
  pbf_writer value(summary, kSummaryValue);
  value.add_string(kValueTag, eval_image.name);
  pbf_writer image(value, kValueImage);
  image.add_uint32(kImageHeight, eval_image.height);
  image.add_uint32(kImageWidth, eval_image.width);
  image.add_int32(kImageColorspace, kColorspaceRgb);
  image.add_bytes(kImageEncoded, eval_image.png);
}

}  // namespace

std::string restart_record(Step step, double time) {
  return event_record(step, time, [](pbf_writer& event) {
    pbf_writer(event, kEventSessionLog).add_enum(kSessionLogStatus, kStatusStart);
  });
}

std::string point_record(const CurvePoint& point) {
  return event_record(point.step, point.time, [&](pbf_writer& event) {
    pbf_writer summary(event, kEventSummary);
    add_scalar(summary, "loss", point.loss);
    add_scalar(summary, "learning_rate", point.learning_rate);
    if (!std::isnan(point.examples_per_second)) {
      add_scalar(summary, "examples_per_second", point.examples_per_second);
    }
    if (!point.step_time) return;
    for (const StepPart part : kStepParts) {
      add_scalar(summary, fmt::format("step_seconds/{}", to_string(part)),
                 (*point.step_time)[part]);
    }
  });
}

std::string evaluation_record(const Evaluated& evaluation, std::span<const EvalImage> images,
                              double time) {
  return event_record(evaluation.step, time, [&](pbf_writer& event) {
    pbf_writer summary(event, kEventSummary);
    for (const auto& [name, value] : evaluation.eval) add_scalar(summary, name, value);
    for (const EvalImage& eval_image : images) add_image(summary, eval_image);
  });
}

void EventWriter::append(std::string_view records, double time) {
  if (records.empty()) return;
  if (name_.empty() || object_.size() >= kFullObjectBytes) {
    // The microseconds keep the order of masters that follow each other within a second.
    name_ = fmt::format("events.out.tfevents.{:017.6f}.holdfast", time);
    size_ = 0;
    object_.clear();
  }
  std::string bytes(records);
  if (size_ == 0) {
    bytes.insert(0, event_record(0, time, [](pbf_writer& event) {
                   event.add_string(kEventFileVersion, "brain.Event:2");
                 }));
  }
  if (is_url(folder_)) {
    if (!bucket_) bucket_ = open_model_directory(folder_);
    bucket_->write_text(name_, object_ + bytes, Durability::synced);
    object_ += bytes;
  } else {
    append_in_place(bytes);
  }
  size_ += bytes.size();
}

// TensorBoard holds the file open, and would not notice another that replaced it.
void EventWriter::append_in_place(std::string_view bytes) const {
  const std::filesystem::path path = std::filesystem::path(folder_) / name_;
  if (size_ == 0) make_folders_for(path);  // Only once, or a removed directory would come back.
  const File file = File::open(path, O_WRONLY | O_CREAT | O_APPEND);
  if (file.size() > size_) file.truncate(size_);  // What a full disk left of the last try.
  file.write(std::as_bytes(std::span(bytes)));
  file.check_written();
}

}  // namespace holdfast
