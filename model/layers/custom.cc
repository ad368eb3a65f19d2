#include "model/layers/types.h"

namespace holdfast {

void plan(const CustomSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const CustomSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
