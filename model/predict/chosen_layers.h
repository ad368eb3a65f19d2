#pragma once

#include <span>
#include <string>

#include "model/graph.h"
#include "model/predict/trained_model.h"

namespace holdfast {

/// Leaves the model with these layers as its only answers, and without its passthroughs and the
/// tables that the layers do not read. The name of a block's use means its last layer. With no
/// names, nothing changes. Throws InputError, naming the layer.
void choose_layers(TrainedModel& model, std::span<const std::string> names);

/// The job's graph or, if it has chosen layers, only what those are made from: that has them as its
/// outputs, all the dense tensors, and no losses or `layers`. Throws as `build_graph` does.
Graph prediction_graph(const Job& job);

/// The layer that a user means by `name`. Throws InputError if there is none.
const LayerSpec& layer_called(const ModelSpec& model, const std::string& name);

}  // namespace holdfast
