#include "model/layers/types.h"

namespace holdfast {

void plan(const LayerNormSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const LayerNormSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
