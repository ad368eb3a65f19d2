#pragma once

#include <memory>

#include "core/job/job.h"
#include "model/layers/layer.h"
#include "model/layers/node_builder.h"

// Each type of layer defines two functions, in any source file of this folder. `plan` checks the
// inputs, throwing InputError, and declares the result's shape and the parameters; it allocates
// nothing. `make_layer` makes the Layer that runs the forward and backward passes.

namespace holdfast {

// A type that is missing below ends here, also if it derives from one that is listed.
template <class Spec>
void plan(const Spec& spec, NodeBuilder& builder) = delete;
template <class Spec>
std::unique_ptr<Layer> make_layer(const Spec& spec, const LayerContext& context) = delete;

#define HOLDFAST_LAYER(Spec)                         \
  void plan(const Spec& spec, NodeBuilder& builder); \
  std::unique_ptr<Layer> make_layer(const Spec& spec, const LayerContext& context)

HOLDFAST_LAYER(DenseSpec);              // dense.cc
HOLDFAST_LAYER(ActivationSpec);         // dense.cc
HOLDFAST_LAYER(DropoutSpec);            // dense.cc
HOLDFAST_LAYER(FlattenSpec);            // joins.cc
HOLDFAST_LAYER(ReshapeSpec);            // joins.cc
HOLDFAST_LAYER(ConcatSpec);             // joins.cc
HOLDFAST_LAYER(AddSpec);                // joins.cc
HOLDFAST_LAYER(EmbeddingSpec);          // tables.cc
HOLDFAST_LAYER(LinearSpec);             // tables.cc
HOLDFAST_LAYER(FmSpec);                 // interactions.cc
HOLDFAST_LAYER(CrossSpec);              // interactions.cc
HOLDFAST_LAYER(DotInteractionSpec);     // interactions.cc
HOLDFAST_LAYER(LstmSpec);               // recurrent.cc
HOLDFAST_LAYER(GruSpec);                // recurrent.cc
HOLDFAST_LAYER(LayerNormSpec);          // layer_norm.cc
HOLDFAST_LAYER(Conv2dSpec);             // convolution.cc
HOLDFAST_LAYER(DepthwiseConv2dSpec);    // convolution.cc
HOLDFAST_LAYER(MaxPool2dSpec);          // pooling.cc
HOLDFAST_LAYER(AveragePool2dSpec);      // pooling.cc
HOLDFAST_LAYER(GlobalAveragePoolSpec);  // pooling.cc
HOLDFAST_LAYER(Upsample2dSpec);         // pooling.cc
HOLDFAST_LAYER(BatchNormSpec);          // batch_norm.cc
HOLDFAST_LAYER(RescaleSpec);            // batch_norm.cc
HOLDFAST_LAYER(AugmentSpec);            // augment.cc
HOLDFAST_LAYER(SsdSpec);                // ssd.cc
HOLDFAST_LAYER(CustomSpec);             // custom.cc

#undef HOLDFAST_LAYER

// The two kinds of node that are no layer of a job file.

/// In inputs.cc.
std::unique_ptr<Layer> make_layer(const FeatureInput& feature, const LayerContext& context);
/// In ssd.cc. The node reads an ssd layer and the boxes, and gives each example's loss.
std::unique_ptr<Layer> make_layer(const SsdLossSpec& spec, const LayerContext& context);

/// Takes any activation but softmax, which is always a node of its own.
Nonlinearity nonlinearity_of(Activation activation);

}  // namespace holdfast
