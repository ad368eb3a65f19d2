#include "serve/compatibility.h"

#include <algorithm>

#include "core/job/value.h"

namespace holdfast {
namespace {

bool takes_same_values(const FeatureSpec* before, const FeatureSpec* after) {
  if (before == nullptr || after == nullptr) return true;
  if (before->kind.index() != after->kind.index()) return false;
  // The shape of a feature with several columns only counts them.
  const auto* numbers = std::get_if<NumberFeature>(&before->kind);
  const bool is_one_column = before->from.size() <= 1 && after->from.size() <= 1;
  return numbers == nullptr || !is_one_column || !numbers->calendar.empty() ||
         numbers->shape == std::get<NumberFeature>(after->kind).shape;
}

}  // namespace

std::optional<std::string> breaking_change(const Responder& before, const Responder& after) {
  const Inputs& old = before.inputs();
  for (const InputColumn& column : after.inputs().columns()) {
    if (!column.is_required) continue;
    const std::optional<std::size_t> known = old.find_column(column.name);
    if (!known || !old.columns()[*known].is_required)
      return "needs the column " + in_quotes(column.name);
    if (!takes_same_values(old.columns()[*known].feature, column.feature)) {
      return "takes another kind of value for " + in_quotes(column.name);
    }
  }
  const std::vector<std::string>& order = old.job().data.table.columns;
  if (!order.empty() && order != after.inputs().job().data.table.columns)
    return "has other data.columns";
  for (const Answer& answer : before.answers()) {
    if (std::ranges::count(after.answers(), answer.name, &Answer::name) == 0)
      return "no longer answers with " + in_quotes(answer.name);
  }
  return std::nullopt;
}

}  // namespace holdfast
