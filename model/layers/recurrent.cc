#include "model/layers/types.h"

namespace holdfast {

void plan(const LstmSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const LstmSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

void plan(const GruSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const GruSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
