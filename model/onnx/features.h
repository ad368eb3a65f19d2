#pragma once

#include <span>
#include <string>

#include "core/job/job.h"
#include "model/onnx/builder.h"
#include "model/onnx/resize.h"

namespace holdfast {

/// A feature as layers read it.
struct PreparedFeature {
  /// Floats of its node's shape. Ids are the hashes' bits as int64, [batch, fields, values].
  Symbol values;
  /// A sequence's lengths: int32 [batch].
  Symbol lengths;
  /// The weight of each id, which is 0 for padding.
  Symbol weights;
  ImageFrame frame;
};

/// Adds the feature's inputs to the model, each saying what the caller must give, and the nodes
/// that do the rest of what `data/` does.
PreparedFeature prepare_feature(OnnxBuilder& builder, const FeatureSpec& feature);

/// Undoes a number feature's scaling. `values` is [batch, width].
Symbol in_own_units(const Symbol& values, std::size_t width, const FeatureSpec& feature);

/// For a port's meaning: "a", "b", "c", with the middle of a long list left out.
std::string quoted_list(std::span<const std::string> names);

}  // namespace holdfast
