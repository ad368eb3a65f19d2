#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "data/features/entries.h"
#include "model/predict/predictor.h"
#include "serve/errors.h"
#include "serve/inputs.h"
#include "serve/media_type.h"

namespace holdfast {

/// A small body can ask for much memory, so what it becomes is bounded too, in proportion.
struct PredictLimits {
  /// Holds for the body as it is sent, and once it is inflated.
  std::size_t body_bytes = 0;

  std::size_t answer_bytes() const { return 4 * body_bytes; }
  /// What a Parquet or Arrow body may have unpacked at a time.
  std::int64_t column_bytes() const { return 4 * static_cast<std::int64_t>(body_bytes); }
  /// For all of a request's images together.
  std::uint64_t pixels() const { return 4 * std::uint64_t{body_bytes}; }
  /// The ids, and the steps of sequences, in one example.
  std::size_t items() const { return body_bytes / 256; }
  /// The rows that are added for the gaps in a table's series.
  std::size_t added_rows() const { return body_bytes / 16; }
};

/// A request for predictions.
struct PredictCall {
  const WebRequest& request;
  /// Used in place of the request's Content-Type.
  std::string_view content_type;
  AnswerForm form;
  Instant deadline;
};

/// Turns calls into predictions, with the code that `predict` has for files. One thread at a
/// time may use it.
class Responder {
 public:
  /// Throws as Predictor does.
  Responder(const Job& job, PredictLimits limits);
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;

  /// Any thread may use the inputs, and the names of the answers.
  const Inputs& inputs() const { return inputs_; }
  std::span<const Answer> answers() const { return predictor_.answers(); }
  UnknownIdCounter& unknown_ids() { return predictor_.unknown_ids(); }

  /// Returns the response's body. `weights` are of the job's model, and are not kept. Throws as an
  /// HttpHandler does, and can be used again after that.
  std::string answer(const PredictCall& call, WeightReader& weights);

 private:
  /// The work on one call.
  struct CallState {
    const PredictCall& call;
    std::string lines;
    std::uint64_t pixels = 0;
    /// The ids, and the steps of sequences, in the batch so far.
    std::size_t items = 0;
  };

  /// Returns whether the answer in CSV would begin with a header.
  bool read(std::string_view body, const TakeRecords& take, const PredictCall& call) const;
  void add_records(const OpenReader& open, CallState& state);
  void add_forecasts(const std::string& name, const OpenReader& open, CallState& state);
  void count_images(const Record& record, const RecordReader& reader, CallState& state) const;
  /// Moves `entry_` into the batch. `place` is asked only for a message.
  void add_entry(const std::function<std::string()>& place, CallState& state);
  void predict_batch(CallState& state);

  PredictLimits limits_;
  Predictor predictor_;
  Inputs inputs_;
  EntryWriter writer_;
  EntryReader entries_;
  Words entry_;
  Batch batch_;
};

}  // namespace holdfast
