#include "core/provider/description.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

/// A phrase for each tensor and table, in the order of their places in a checkpoint.
std::vector<std::string> list_parameters(const ParameterLayout& layout) {
  std::vector<std::string> phrases;
  for (const Parameter& tensor : layout.all_tensors()) {
    const bool is_frozen = phrases.size() >= layout.tensors.size();
    std::string& phrase =
        phrases.emplace_back(fmt::format("the {}tensor {} of shape {}", is_frozen ? "frozen " : "",
                                         tensor.name, to_string(tensor.shape)));
    if (tensor.dtype != "F32") phrase += " and dtype " + tensor.dtype;
    if (!tensor.aliases.empty())
      phrase += fmt::format(" (tied to {})", fmt::join(tensor.aliases, ", "));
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

/// What the tensor's optimizer state belongs to, if the layout has torch groups.
std::optional<TorchGroup> torch_group_of(const ParameterLayout& layout, std::size_t tensor) {
  const std::optional<std::uint32_t>& group = layout.tensors[tensor].torch_group;
  return group ? std::optional(layout.torch_groups.at(*group)) : std::nullopt;
}

std::vector<std::size_t> state_ends_of(const ParameterLayout& layout) {
  return layout.provided_optimizer.value_or(ProvidedOptimizer()).state_ends;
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
  for (std::size_t tensor = 0; tensor < saved.layout.tensors.size(); ++tensor) {
    if (torch_group_of(saved.layout, tensor) == torch_group_of(wanted.layout, tensor)) continue;
    refuse_change(fmt::format("the optimizer of {} has another type or other options",
                              saved.layout.tensors[tensor].name));
  }
  if (state_ends_of(saved.layout) != state_ends_of(wanted.layout))
    refuse_change("the optimizer keeps another state");
  if (saved.code_digest != wanted.code_digest) refuse_change("the model's code is not the same");
}

}  // namespace holdfast
