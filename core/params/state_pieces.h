#pragma once

#include <cstddef>
#include <vector>

#include "core/params/blocks.h"
#include "core/params/layout.h"

namespace holdfast {

/// A part of an all-reduce worker's state, as it travels to a newcomer.
struct StatePiece {
  /// Of the weights, and of each slot.
  FloatRange weights;
  /// Of a provided optimizer's state.
  FloatRange provided;
  /// With such an optimizer: how many tensors this piece and those before it hold.
  std::size_t tensors = 0;
};

/// Enough pieces that one is a small part of a step's traffic. A newcomer updates those that it has
/// while the rest are on their way, so a cut never parts what the optimizer needs together.
std::vector<StatePiece> pieces_of_state(const Blocks& blocks, const ParameterLayout& layout);

}  // namespace holdfast
