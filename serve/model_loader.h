#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/live_weights.h"
#include "model/predict/trained_model.h"
#include "serve/publication.h"
#include "serve/served_model.h"

namespace holdfast {

struct LoaderSettings {
  /// "final", "best" or "step-N".
  std::string weights = "final";
  /// As for `choose_layers`.
  std::vector<std::string> layers;
  bool follows = false;
  PredictLimits limits;
  /// How many requests to compute at once, given the first model's job.
  std::function<std::size_t(const Job&)> threads;
  /// How many more bytes of memory may be taken.
  std::function<std::uint64_t()> memory_to_spare;
  Log warn;
};

/// The model is whole, but cannot answer with the layers that were asked for.
class WrongLayers : public InputError {
 public:
  using InputError::InputError;
};

/// Who wants a model loaded.
enum class LoadCause : std::uint8_t {
  /// The server has found it, so it must answer the requests that the last model did.
  found,
  /// The user has, so it may have other inputs, and an export is read in any case.
  asked
};

/// What has been read, and what is held.
struct LoaderFigures {
  /// Of all checkpoints so far.
  std::uint64_t rows_read = 0;
  /// Nothing if the model came from an export.
  std::optional<std::uint64_t> table_rows;
  std::optional<std::uint64_t> table_bytes;
};

/// Makes each publication of a directory ready to serve, with as little reading as the last one
/// allows. For one thread. Calls block.
class ModelLoader {
 public:
  /// `store` must outlive it and its models.
  ModelLoader(const ModelDirectory& store, LoaderSettings settings)
      : store_(store), settings_(std::move(settings)) {}

  const LoaderSettings& settings() const { return settings_; }

  /// The caller must serve the result in place of the last. Throws Error, and the last is then as
  /// good as before.
  std::shared_ptr<const ServedModel> load(const Publication& publication, LoadCause cause);
  /// Frees the earlier models that no request uses, so that no request has to. False if some are
  /// left. Throws Error if memory is short.
  bool tidy();
  LoaderFigures figures() const;

 private:
  ServedModel load_checkpoint(Step step, LoadCause cause);
  ServedModel load_whole(const Publication& publication, LoadCause cause);
  /// The weights of an export from the checkpoint that it was made of, if few rows have changed
  /// since the last model; or null.
  std::shared_ptr<WeightReader> weights_by_checkpoint(const Publication& publication,
                                                      TrainedModel& exported);
  std::shared_ptr<WeightReader> advance(LiveWeights& live, const Manifest& manifest);
  std::shared_ptr<std::deque<Responder>> responders_for(const TrainedModel& model,
                                                        LoadCause cause) const;
  void require_memory(std::uint64_t bytes, const std::string& origin) const;

  const ModelDirectory& store_;
  LoaderSettings settings_;
  std::shared_ptr<const ServedModel> last_;
  bool was_checkpoint_ = false;
  /// What the last model's responders were made from.
  std::string definition_;
  /// Has the last model's weights, unless those are from an export.
  std::unique_ptr<LiveWeights> live_;
  /// A load that has failed, and may go on with the next checkpoint.
  std::unique_ptr<LiveWeights> unfinished_;
  /// The deadlines of the requests that use them bound this.
  std::vector<std::shared_ptr<const ServedModel>> replaced_;
  std::uint64_t rows_read_ = 0;
};

}  // namespace holdfast
