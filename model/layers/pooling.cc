#include "model/layers/types.h"

namespace holdfast {

void plan(const MaxPool2dSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const MaxPool2dSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

void plan(const AveragePool2dSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const AveragePool2dSpec& /*spec*/,
                                  const Blueprint& /*blueprint*/) {
  return nullptr;
}

void plan(const GlobalAveragePoolSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const GlobalAveragePoolSpec& /*spec*/,
                                  const Blueprint& /*blueprint*/) {
  return nullptr;
}

void plan(const Upsample2dSpec& /*spec*/, NodeDraft& draft) {
  draft.refuse("is of a type that is not built");
}
std::unique_ptr<Layer> make_layer(const Upsample2dSpec& /*spec*/, const Blueprint& /*blueprint*/) {
  return nullptr;
}

}  // namespace holdfast
