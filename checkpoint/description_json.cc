#include "checkpoint/description_json.h"

#include <boost/pfr.hpp>

#include <algorithm>
#include <optional>

namespace holdfast {

// Servers have only what is written here, so a field that is added must not be left out.
static_assert(boost::pfr::tuple_size_v<ScheduleSpec> == 8);
static_assert(boost::pfr::tuple_size_v<OptimizerSpec> == 16);
static_assert(boost::pfr::tuple_size_v<RowPolicy> == 2);
static_assert(boost::pfr::tuple_size_v<TorchGroup> == 8);
static_assert(boost::pfr::tuple_size_v<Parameter> == 10);
static_assert(boost::pfr::tuple_size_v<TableLayout> == 8);
static_assert(boost::pfr::tuple_size_v<ProvidedOptimizer> == 2);
static_assert(boost::pfr::tuple_size_v<ParameterLayout> == 7);
static_assert(boost::pfr::tuple_size_v<ModelDescription> == 9);

// Enumerators are stored as numbers, so new ones go at the end.
static_assert(static_cast<int>(Initializer::unit_forget) == 7);
static_assert(static_cast<int>(ScheduleSpec::Type::inverse_time) == 3);
static_assert(static_cast<int>(OptimizerSpec::Type::rowwise_adagrad) == 6);
static_assert(static_cast<int>(TorchGroup::Type::rmsprop) == 3);
static_assert(static_cast<int>(Goal::approach_one) == 2);

// A field that was added after a manifest was written takes its default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ScheduleSpec, type, initial, warmup_steps,
                                                every_steps, factor, staircase, decay_steps, alpha)
// Clipping is left out, since only the job's own optimizer has it.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(OptimizerSpec, type, learning_rate, momentum,
                                                nesterov, beta_1, beta_2, rho, epsilon,
                                                initial_accumulator_value, weight_decay, l1, l2,
                                                l2_shrinkage, beta)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TorchGroup, type, maximize, has_momentum, nesterov,
                                                amsgrad, centered, decoupled_weight_decay,
                                                initial_accumulator_value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProvidedOptimizer, state_ends, is_per_tensor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CounterName, key, one, many)

namespace {

using Json = nlohmann::json;

/// A place in `groups`, which gains the optimizer if it is new. Null for the job's own.
Json group_of(const std::optional<OptimizerSpec>& optimizer, Json& groups) {
  if (!optimizer) return {};
  const Json fields = *optimizer;
  const auto place = std::find(groups.begin(), groups.end(), fields) - groups.begin();
  if (place == std::ssize(groups)) groups.push_back(fields);
  return place;
}

std::optional<OptimizerSpec> optimizer_in(const Json& owner, const Json& groups) {
  const Json& place = owner.at("group");
  if (place.is_null()) return std::nullopt;
  return groups.at(place.get<std::size_t>()).get<OptimizerSpec>();
}

Json tensor_fields(const std::vector<Parameter>& tensors, Json& groups) {
  Json list = Json::array();
  for (const Parameter& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"shape", tensor.shape},
                    {"offset", tensor.offset},
                    {"initializer", tensor.initializer},
                    {"regularized", tensor.regularized},
                    {"is_statistic", tensor.is_statistic},
                    {"group", group_of(tensor.optimizer, groups)}});
    Json& fields = list.back();
    if (tensor.torch_group) fields["torch_group"] = *tensor.torch_group;
    if (tensor.dtype != "F32") fields["dtype"] = tensor.dtype;
    if (!tensor.aliases.empty()) fields["aliases"] = tensor.aliases;
  }
  return list;
}

std::vector<Parameter> tensors_in(const Json& list, const Json& groups) {
  std::vector<Parameter> tensors;
  for (const Json& tensor : list) {
    tensors.push_back({.name = tensor.at("name"),
                       .shape = tensor.at("shape"),
                       .offset = tensor.at("offset"),
                       .initializer = tensor.at("initializer"),
                       .regularized = tensor.at("regularized"),
                       .is_statistic = tensor.at("is_statistic"),
                       .optimizer = optimizer_in(tensor, groups),
                       .dtype = tensor.value("dtype", "F32"),
                       .aliases = tensor.value("aliases", std::vector<std::string>())});
    if (tensor.contains("torch_group")) {
      tensors.back().torch_group = tensor.at("torch_group").get<std::uint32_t>();
    }
  }
  return tensors;
}

Json table_fields(const std::vector<TableLayout>& tables, Json& groups) {
  Json list = Json::array();
  for (const TableLayout& table : tables) {
    const std::optional<std::uint32_t>& expiry = table.policy.expire_after_steps;
    list.push_back({{"name", table.name},
                    {"width", table.width},
                    {"init_range", table.init_range},
                    {"min_count", table.policy.min_count},
                    {"expire_after_steps", expiry ? Json(*expiry) : Json()},
                    {"group", group_of(table.optimizer, groups)}});
    if (table.has_plain_ids) list.back()["has_plain_ids"] = true;
    if (table.has_torch_rule) list.back()["has_torch_rule"] = true;
  }
  return list;
}

std::vector<TableLayout> tables_in(const Json& list, const Json& groups) {
  std::vector<TableLayout> tables;
  for (const Json& table : list) {
    RowPolicy policy{.min_count = table.at("min_count")};
    if (const Json& expiry = table.at("expire_after_steps"); !expiry.is_null()) {
      policy.expire_after_steps = expiry.get<std::uint32_t>();
    }
    tables.push_back({.name = table.at("name"),
                      .width = table.at("width"),
                      .init_range = table.at("init_range"),
                      .policy = policy,
                      .optimizer = optimizer_in(table, groups),
                      .has_plain_ids = table.value("has_plain_ids", false),
                      .has_torch_rule = table.value("has_torch_rule", false)});
  }
  return tables;
}

}  // namespace

std::optional<ProvidedOptimizer> provided_optimizer_in(const Json& owner) {
  if (!owner.contains("provided_optimizer")) return std::nullopt;
  return owner.at("provided_optimizer").get<ProvidedOptimizer>();
}

Json description_fields(const ModelDescription& model) {
  Json groups = Json::array();
  Json json{{"tensors", tensor_fields(model.layout.tensors, groups)},
            {"size", model.layout.size},
            {"frozen", tensor_fields(model.layout.frozen, groups)},
            {"frozen_size", model.layout.frozen_size},
            {"tables", table_fields(model.layout.tables, groups)},
            {"has_initial_checkpoint", model.has_initial_checkpoint},
            {"code_digest", model.code_digest},
            {"model_json", model.model_json},
            {"counters", model.counters},
            {"has_eval_data", model.has_eval_data},
            {"goal", model.goal},
            {"scoring_digest", model.scoring_digest},
            {"metrics_digest", model.metrics_digest}};
  json["optimizer_groups"] = std::move(groups);
  if (!model.layout.torch_groups.empty()) json["torch_groups"] = model.layout.torch_groups;
  if (model.layout.provided_optimizer)
    json["provided_optimizer"] = *model.layout.provided_optimizer;
  return json;
}

ModelDescription description_in(const Json& json) {
  const Json& groups = json.at("optimizer_groups");
  return {.layout = {.tensors = tensors_in(json.at("tensors"), groups),
                     .size = json.at("size"),
                     .frozen = tensors_in(json.at("frozen"), groups),
                     .frozen_size = json.at("frozen_size"),
                     .tables = tables_in(json.at("tables"), groups),
                     .torch_groups = json.value("torch_groups", std::vector<TorchGroup>()),
                     .provided_optimizer = provided_optimizer_in(json)},
          .has_initial_checkpoint = json.at("has_initial_checkpoint"),
          .code_digest = json.at("code_digest"),
          .model_json = json.at("model_json"),
          .counters = json.at("counters"),
          .has_eval_data = json.at("has_eval_data"),
          .goal = json.at("goal"),
          .scoring_digest = json.at("scoring_digest"),
          .metrics_digest = json.at("metrics_digest")};
}

}  // namespace holdfast
