#pragma once

#include <memory>

#include "job/job.h"
#include "model/layers/draft.h"
#include "model/layers/layer.h"

// Each type of layer is two functions. `plan` checks its inputs, throwing InputError, and gives the
// draft its shape and parameters; it allocates nothing. `make_layer` makes its arithmetic.

namespace holdfast {

// inputs.cc
std::unique_ptr<Layer> make_layer(const FeatureInput& feature, const Blueprint& blueprint);

// dense.cc
void plan(const DenseSpec& spec, NodeDraft& draft);
void plan(const ActivationSpec& spec, NodeDraft& draft);
void plan(const DropoutSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const DenseSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const ActivationSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const DropoutSpec& spec, const Blueprint& blueprint);

// joins.cc
void plan(const FlattenSpec& spec, NodeDraft& draft);
void plan(const ConcatSpec& spec, NodeDraft& draft);
void plan(const AddSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const FlattenSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const ConcatSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const AddSpec& spec, const Blueprint& blueprint);

// tables.cc
void plan(const EmbeddingSpec& spec, NodeDraft& draft);
void plan(const LinearSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const EmbeddingSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const LinearSpec& spec, const Blueprint& blueprint);

// interactions.cc
void plan(const FmSpec& spec, NodeDraft& draft);
void plan(const CrossSpec& spec, NodeDraft& draft);
void plan(const DotInteractionSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const FmSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const CrossSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const DotInteractionSpec& spec, const Blueprint& blueprint);

}  // namespace holdfast
