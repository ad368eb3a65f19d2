#include "model/layers/types.h"

namespace holdfast {

void plan(const Conv2dSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const Conv2dSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

void plan(const DepthwiseConv2dSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const DepthwiseConv2dSpec& /*spec*/,
                                  const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
