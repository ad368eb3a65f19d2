#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/shape.h"
#include "include/holdfast/holdfast.h"
#include "model/graph.h"

// Layers and losses of the user's own classes.

namespace holdfast {

struct DeclaredTensor {
  std::string name;
  Shape shape;
  Initializer initializer = Initializer::zeros;
  bool is_kernel = false;
};

struct UserLayer {
  std::unique_ptr<api::Layer> object;
  Shape shape;
  std::vector<DeclaredTensor> tensors;
};

/// Makes an object of the user's class. Throws InputError, which begins with `subject`.
UserLayer construct_layer(const CustomSpec& spec, std::string_view subject,
                          const std::vector<Shape>& inputs);

/// Like `construct_layer`, for a loss.
std::unique_ptr<api::Loss> construct_loss(const CustomSpec& spec, std::string_view subject,
                                          const Shape& output, const Shape& target);

/// For messages: `layer "waves" of class "periodic"`, or `model.loss of class "pinball"`.
std::string custom_label(const GraphNode& node);

}  // namespace holdfast
