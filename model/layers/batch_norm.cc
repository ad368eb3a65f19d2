#include "model/layers/types.h"

namespace holdfast {

void plan(const BatchNormSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const BatchNormSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

void plan(const RescaleSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const RescaleSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
