#include "core/provider/description.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

/// A phrase for each tensor and table, in the order of their places in a checkpoint.
std::vector<std::string> list_parameters(const ParameterLayout& layout) {
  std::vector<std::string> phrases;
  for (const Parameter& tensor : layout.all_tensors()) {
    phrases.push_back(fmt::format("the {}tensor {} of shape {}",
                                  tensor.offset < layout.size ? "" : "frozen ", tensor.name,
                                  to_string(tensor.shape)));
  }
  for (const TableLayout& table : layout.tables) {
    phrases.push_back(fmt::format("the table {} of width {}", table.name, table.width));
  }
  return phrases;
}

[[noreturn]] void refuse_change(std::string_view change) {
  throw InputError(printable(fmt::format(
      "cannot resume with this change: {}. Undo it, or use a new model directory", change)));
}

}  // namespace

void require_same_model(const ModelDescription& saved, const ModelDescription& wanted) {
  if (!saved.is_known()) return;
  const std::vector<std::string> before = list_parameters(saved.layout);
  const std::vector<std::string> after = list_parameters(wanted.layout);
  const auto [old, now] = std::ranges::mismatch(before, after);
  if (old != before.end() && now != after.end()) {
    refuse_change(fmt::format("the model has {} where it had {}", *now, *old));
  }
  if (old != before.end()) refuse_change("the model no longer has " + *old);
  if (now != after.end()) refuse_change("the model has gained " + *now);
  if (saved.code_digest != wanted.code_digest) refuse_change("the model's code is not the same");
}

}  // namespace holdfast
