#pragma once

#include "compute/image_ops.h"
#include "core/job/job.h"
#include "model/layers/node_builder.h"

// What the layers that read images share.

namespace holdfast {

/// An input of the layer. Throws InputError unless its shape is [height, width, channels].
const GraphNode& image_input(const NodeBuilder& builder, std::size_t number = 0);

ImageShape image_shape(const Shape& shape);
Shape shape_of(const ImageShape& image);

/// The window over an image of this shape, with the padding worked out as Keras does.
WindowGeometry window_geometry(const Shape& image, const Sliding& sliding, Pair dilation = {1, 1});
/// The window over the layer's input. Throws InputError unless that is an image that the window
/// fits.
WindowGeometry plan_window(const NodeBuilder& builder, const Sliding& sliding,
                           Pair dilation = {1, 1});

/// Whether the node ends in a ReLU that only max pools read. The two commute, so in training each
/// pool applies it, to a fraction of the values. Outside training any node's result may
/// be asked for, so the node applies it itself.
bool leaves_relu_to_pool(const Graph& graph, const GraphNode& node);

}  // namespace holdfast
