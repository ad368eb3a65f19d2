#include "core/params/state_pieces.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostStatePieces = 16;

std::vector<StatePiece> cut_between_tensors(const ParameterLayout& layout,
                                            const ProvidedOptimizer& optimizer, std::size_t most) {
  const std::size_t least_floats = layout.size / (optimizer.is_per_tensor ? most : 1);
  std::vector<StatePiece> pieces;
  StatePiece last;
  for (std::size_t held = 1; held <= layout.tensors.size(); ++held) {
    const std::size_t end =
        held < layout.tensors.size() ? layout.tensors[held].offset : layout.size;
    const std::size_t floats = end - last.weights.end();
    if (floats < least_floats && end < layout.size) continue;
    last = {.weights = {last.weights.end(), floats},
            .provided = {last.provided.end(), optimizer.state_ends[held - 1] - last.provided.end()},
            .tensors = held};
    pieces.push_back(last);
  }
  return pieces;
}

}  // namespace

std::vector<StatePiece> pieces_of_state(const Blocks& blocks, const ParameterLayout& layout) {
  const std::size_t count = blocks.pieces(kMostStatePieces);
  if (layout.provided_optimizer)
    return cut_between_tensors(layout, *layout.provided_optimizer, count);
  std::vector<StatePiece> pieces;
  pieces.reserve(count);
  for (std::size_t piece = 0; piece < count; ++piece)
    pieces.push_back({.weights = blocks.range_of(shard_at(piece), count)});
  return pieces;
}

}  // namespace holdfast
