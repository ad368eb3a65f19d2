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
struct InquiryLimits {
  /// Also once it is inflated.
  std::size_t body_bytes = 0;

  std::size_t answer_bytes() const { return 4 * body_bytes; }
  /// Of all its images together.
  std::uint64_t pixels() const { return 4 * std::uint64_t{body_bytes}; }
  /// The ids, and the steps of sequences, in one example.
  std::size_t items() const { return body_bytes / 256; }
};

/// A request for predictions.
struct Inquiry {
  const WebRequest& request;
  /// It stands in for the request's own.
  std::string_view content_type;
  AnswerForm form;
  Instant deadline;
};

/// Turns inquiries into predictions, with the code that `predict` has for files. One thread at a
/// time may use it.
class Responder {
 public:
  /// Throws as Predictor does.
  Responder(const Job& job, std::shared_ptr<SharedWeights> weights, InquiryLimits limits);
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;

  const Inputs& inputs() const { return inputs_; }

  /// Returns the response's body. Throws as an HttpHandler does, and can be used again after that.
  std::string answer(const Inquiry& inquiry);

 private:
  /// The work on one inquiry.
  struct Turn {
    const Inquiry& inquiry;
    std::string lines;
    std::uint64_t pixels = 0;
    /// In the batch.
    std::size_t items = 0;
  };

  /// Returns whether the answer in CSV would begin with a header.
  bool read(std::string_view body, const TakeRecords& take, const Inquiry& inquiry) const;
  void add_records(const OpenReader& open, Turn& turn);
  void add_forecasts(const std::string& name, const OpenReader& open, Turn& turn);
  void count_images(const Record& record, const RecordReader& reader, Turn& turn) const;
  /// Moves `entry_` into the batch. `place` is asked only for a message.
  void add_entry(const std::function<std::string()>& place, Turn& turn);
  void predict_batch(Turn& turn);

  InquiryLimits limits_;
  Predictor predictor_;
  Inputs inputs_;
  EntryWriter writer_;
  EntryReader entries_;
  Words entry_;
  Batch batch_;
};

}  // namespace holdfast
