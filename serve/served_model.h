#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "serve/responder.h"

namespace holdfast {

/// One version of a model, with all that an answer depends on. It does not change, and any thread
/// may use its weights.
struct ServedModel {
  /// "step-1200-3fa9c2d1" or "export-9b07e415".
  std::string version;
  /// Nothing for an export without its job.
  std::optional<Step> step;
  /// Where its files were.
  std::string origin;
  std::chrono::system_clock::time_point published;
  std::shared_ptr<WeightReader> weights;
  /// One for each thread of the pool. Versions that differ only in their weights share them.
  std::shared_ptr<std::deque<Responder>> responders;

  const Inputs& inputs() const { return responders->front().inputs(); }
};

}  // namespace holdfast
