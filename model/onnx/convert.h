#pragma once

#include "core/job/job.h"
#include "model/onnx/layers.h"
#include "model/onnx/model.h"

namespace holdfast {

/// The model that gives a Predictor's answers, but for those that are only passed through. What
/// `weights` refers to must outlive it. Throws InputError, naming the layer, if an answer needs a
/// custom one, and Error if a table cannot be read.
OnnxModel convert_to_onnx(const Job& job, WeightSource weights);

}  // namespace holdfast
