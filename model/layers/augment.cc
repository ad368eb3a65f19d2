#include "model/layers/types.h"

namespace holdfast {

void plan(const AugmentSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const AugmentSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
