#pragma once

#include <string>

#include "model/graph.h"

namespace holdfast {

/// For messages: `layer "waves" of class "periodic"`, or `model.loss of class "pinball"`.
std::string custom_label(const GraphNode& node);

}  // namespace holdfast
