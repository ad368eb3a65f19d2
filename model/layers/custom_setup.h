#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/shape.h"
#include "core/job/job.h"
#include "include/holdfast/holdfast.h"

// Makes objects of the user's classes. Both functions throw InputError, which begins with
// `subject`.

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

UserLayer construct_layer(const CustomSpec& spec, std::string_view subject,
                          const std::vector<Shape>& inputs);

std::unique_ptr<api::Loss> construct_loss(const CustomSpec& spec, std::string_view subject,
                                          const Shape& output, const Shape& target);

}  // namespace holdfast
