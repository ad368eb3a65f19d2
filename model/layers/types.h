#pragma once

#include <memory>

#include "core/job/job.h"
#include "model/layers/draft.h"
#include "model/layers/layer.h"

// Each type of layer is two functions. `plan` checks its inputs, throwing InputError, and gives the
// draft its shape and parameters; it allocates nothing. `make_layer` makes its arithmetic.

namespace holdfast {

// inputs.cc
std::unique_ptr<Layer> make_layer(const FeatureInput& feature, const Blueprint& blueprint);

// dense.cc
/// Of any activation but softmax, which is always a node of its own.
Nonlinearity nonlinearity_of(Activation activation);
void plan(const DenseSpec& spec, NodeDraft& draft);
void plan(const ActivationSpec& spec, NodeDraft& draft);
void plan(const DropoutSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const DenseSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const ActivationSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const DropoutSpec& spec, const Blueprint& blueprint);

// joins.cc
void plan(const FlattenSpec& spec, NodeDraft& draft);
void plan(const ReshapeSpec& spec, NodeDraft& draft);
void plan(const ConcatSpec& spec, NodeDraft& draft);
void plan(const AddSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const FlattenSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const ReshapeSpec& spec, const Blueprint& blueprint);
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

// recurrent.cc
void plan(const LstmSpec& spec, NodeDraft& draft);
void plan(const GruSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const LstmSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const GruSpec& spec, const Blueprint& blueprint);

// layer_norm.cc
void plan(const LayerNormSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const LayerNormSpec& spec, const Blueprint& blueprint);

// convolution.cc
void plan(const Conv2dSpec& spec, NodeDraft& draft);
void plan(const DepthwiseConv2dSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const Conv2dSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const DepthwiseConv2dSpec& spec, const Blueprint& blueprint);

// pooling.cc
void plan(const MaxPool2dSpec& spec, NodeDraft& draft);
void plan(const AveragePool2dSpec& spec, NodeDraft& draft);
void plan(const GlobalAveragePoolSpec& spec, NodeDraft& draft);
void plan(const Upsample2dSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const MaxPool2dSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const AveragePool2dSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const GlobalAveragePoolSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const Upsample2dSpec& spec, const Blueprint& blueprint);

// batch_norm.cc
void plan(const BatchNormSpec& spec, NodeDraft& draft);
void plan(const RescaleSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const BatchNormSpec& spec, const Blueprint& blueprint);
std::unique_ptr<Layer> make_layer(const RescaleSpec& spec, const Blueprint& blueprint);

// augment.cc
void plan(const AugmentSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const AugmentSpec& spec, const Blueprint& blueprint);

// ssd.cc
void plan(const SsdSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const SsdSpec& spec, const Blueprint& blueprint);
/// Of the node that gives each example's loss. Its inputs are an ssd layer and the boxes.
std::unique_ptr<Layer> make_layer(const SsdLossSpec& spec, const Blueprint& blueprint);

// custom.cc
void plan(const CustomSpec& spec, NodeDraft& draft);
std::unique_ptr<Layer> make_layer(const CustomSpec& spec, const Blueprint& blueprint);

}  // namespace holdfast
