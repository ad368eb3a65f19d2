#include "python/native/torch_provider.h"

#include <algorithm>
#include <limits>

#include "checkpoint/description_json.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/initial_checkpoint.h"
#include "core/base/hash.h"
#include "core/params/optimizer.h"
#include "data/survey.h"
#include "python/native/c_call.h"
#include "python/native/slice_rows.h"
#include "python/native/stored_rows.h"
#include "python/native/table_keys.h"

namespace holdfast {
namespace {

/// JSON has no NaN, so Python writes null for it.
double number_in(const Json& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

std::vector<Parameter> parameters_in(const Json& list) {
  std::vector<Parameter> tensors;
  for (const Json& tensor : list) {
    const Json& group = tensor.at("group");
    tensors.push_back(
        {.name = tensor.at("name"),
         .shape = tensor.at("shape"),
         .offset = tensor.at("offset"),
         .is_statistic = tensor.at("is_statistic"),
         .torch_group = group.is_null() ? std::nullopt : std::optional(group.get<std::uint32_t>()),
         .dtype = tensor.at("dtype"),
         .aliases = tensor.at("aliases")});
  }
  return tensors;
}

TorchGroup torch_group_in(const Json& group) {
  return {.type = group.at("type"),
          .maximize = group.at("maximize"),
          .has_momentum = group.at("has_momentum"),
          .nesterov = group.at("nesterov"),
          .amsgrad = group.at("amsgrad"),
          .centered = group.at("centered"),
          .decoupled_weight_decay = group.at("decoupled_weight_decay"),
          .initial_accumulator_value = group.at("initial_accumulator_value")};
}

GroupValues group_values_in(const Json& list) {
  return {list.at(0), list.at(1), list.at(2), list.at(3), list.at(4), list.at(5), list.at(6)};
}

/// Adds what a reply says was left out.
void take_omissions(const Json& reply, Omissions& omitted, std::string& damage) {
  omitted += {.missing = reply.at("missing"), .damaged = reply.at("damaged")};
  if (reply.at("damaged") > 0) damage = reply.at("damage");
}

class TorchComputer final : public SliceComputer {
 public:
  TorchComputer(const ParameterLayout& layout, const Callback& python, const Store& store)
      : layout_(layout), python_(python) {
    const std::vector<float> frozen = read_frozen(store, layout);
    python_("open_training", {{"frozen", address_of(frozen.data())}});
  }

  void read(std::size_t slot, SliceReport& slice, std::vector<Lookup>& /*lookups*/) override {
    const auto& [lane, lanes, examples, from] = slice.request;
    const Json reply = python_("read", {{"slot", slot},
                                        {"lane", index_of(lane)},
                                        {"lanes", lanes},
                                        {"examples", examples},
                                        {"cursor", {from.epoch, from.window, from.taken}}});
    const Json& next = reply.at("next");
    slice.next = {next.at(0), next.at(1), next.at(2), next.at(3)};
    slice.examples = reply.at("examples");
    take_omissions(reply, slice.omitted, slice.damage);
  }

  void use_segment(const std::optional<Segment>& segment) override {
    python_("use_segment", {{"listing", segment ? Json(segment->listing) : Json()}});
  }

  bool take_row_source(const RowSource& source) override {
    rows_.emplace(layout_.tables, source);
    return true;
  }

  void hold_weights(std::span<const float> /*weights*/, Step version) override {
    version_ = version;
    has_new_weights_ = true;
  }

  // Python does nothing until it knows where to pause.
  void start(std::size_t slot, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient) override {
    lookups_ = lookups;
    unstarted_ = {{"slot", slot},
                  {"noise", noise.bits(0)},
                  {"version", version_},
                  {"weights", address_of(weights.data())},
                  {"are_new", std::exchange(has_new_weights_, false)},
                  {"gradient", address_of(gradient.data())},
                  {"rows", address_of(rows_ ? &*rows_ : nullptr)}};
  }

  std::size_t backward_to(std::size_t offset) override {
    Json arguments = std::exchange(unstarted_, Json::object());
    const char* method = arguments.empty() ? "resume" : "compute";
    arguments["offset"] = offset;
    computed_ = python_(method, arguments);
    if (computed_.contains("final_from")) return computed_["final_from"];
    if (!rows_) return 0;
    rows_->rethrow_failure();
    if (computed_.contains("failure")) rows_->begin();
    for (std::size_t table = 0; table < lookups_.size(); ++table)
      std::swap(lookups_[table].gradient, rows_->gradients()[table]);
    return 0;
  }

  void finish(SliceReport& slice) override {
    if (computed_.contains("failure")) {
      slice.failure = computed_["failure"];
      return;
    }
    slice.loss = computed_.at("loss");
    slice.weight = computed_.at("weight");
    computed_.at("unused").get_to(slice.unused);
    for (const Json& group : computed_.at("groups")) slice.groups.push_back(group_values_in(group));
    // Without an optimizer, the rate that the page shows is the first table's.
    if (slice.groups.empty()) {
      const ScheduleSpec& schedule = layout_.tables.at(0).optimizer.value().learning_rate;
      slice.groups.push_back({.lr = learning_rate_at(schedule, version_)});
    }
  }

  std::optional<std::string> update(const ProvidedUpdate& update) override {
    const Json failure = python_("update", {{"version", update.version},
                                            {"gradient", address_of(update.gradient.data())},
                                            {"weights", address_of(update.weights.data())},
                                            {"state", address_of(update.state.data())},
                                            {"has_gradient", update.has_gradient},
                                            {"continues_last_step", update.continues_last_step}});
    return failure.is_null() ? std::nullopt : std::optional(failure.get<std::string>());
  }

 private:
  const ParameterLayout& layout_;
  const Callback& python_;
  /// Nothing without tables.
  std::optional<SliceRows> rows_;
  Step version_ = 0;
  bool has_new_weights_ = true;
  std::span<Lookup> lookups_;
  /// The arguments of a slice that Python has yet to be given.
  Json unstarted_ = Json::object();
  Json computed_;
};

/// Its sums are JSON: a list with an entry for each part.
class TorchEvaluator final : public PartEvaluator {
 public:
  /// `segment` is the listing of one, or null for the evaluation data.
  TorchEvaluator(const ParameterLayout& layout, const Callback& python, Json segment)
      : layout_(layout), python_(python), segment_(std::move(segment)) {}

  EvalResult evaluate(WeightReader& weights, const EvalRange& range,
                      std::atomic<std::uint64_t>& examples) override {
    SliceRows rows(layout_.tables,
                   [&](std::vector<Lookup>& lookups) { weights.look_up({&lookups, 1}); });
    python_("begin_evaluation", {{"weights", address_of(weights.dense().data())},
                                 {"rows", address_of(&rows)},
                                 {"part", range.part ? Json(*range.part) : Json()},
                                 {"parts", kEvaluationParts},
                                 {"segment", segment_},
                                 {"max_examples", range.max_examples}});
    EvalResult result;
    for (Json batch; !(batch = python_("evaluate_batch", Json::object())).is_null();) {
      const std::uint64_t count = batch.at("examples");
      result.examples += count;
      examples += count;
      take_omissions(batch, result.omitted, result.damage);
    }
    rows.rethrow_failure();
    const std::string sums = python_("end_evaluation", Json::object());
    const Bytes bytes = std::as_bytes(std::span(sums));
    result.sums.assign(bytes.begin(), bytes.end());
    return result;
  }

 private:
  const ParameterLayout& layout_;
  const Callback& python_;
  Json segment_;
};

class TorchProvider final : public Provider {
 public:
  TorchProvider(ModelDescription model, Callback python)
      : model_(std::move(model)), python_(std::move(python)) {}

  ModelDescription describe() const override { return model_; }

  // Python also compares the modules and the optimizer here, since it can name what has changed.
  void require_same_data(const Recipe& saved, const Recipe& wanted) const override {
    if (!wanted.job.data.follow) require_same_files(saved.job.data.train, wanted.job.data.train);
    python_("require_same", {{"model_json", saved.model.model_json}});
  }

  void write_initial_weights(Store& store, const Recipe& recipe) const override {
    std::vector<float> whole(model_.layout.whole_size());
    std::vector<SavedTable*> tables;
    for (const Json& rows : python_("initial_weights", {{"weights", address_of(whole.data())}}))
      tables.push_back(rows.is_null() ? nullptr : &handle_in<StoredRows>(rows).table());
    write_initial_checkpoint(store, recipe, whole, tables);
  }

  std::unique_ptr<SliceComputer> open_training(const Store& store) const override {
    return std::make_unique<TorchComputer>(model_.layout, python_, store);
  }

  std::unique_ptr<PartEvaluator> open_evaluation() const override {
    return std::make_unique<TorchEvaluator>(model_.layout, python_, Json());
  }

  std::unique_ptr<PartEvaluator> open_segment(const Segment& segment) const override {
    return std::make_unique<TorchEvaluator>(model_.layout, python_, Json(segment.listing));
  }

  std::vector<Score> score(std::span<const std::vector<std::byte>> sums) const override {
    Json texts = Json::array();
    for (const std::vector<std::byte>& bytes : sums)
      texts.push_back(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    const Json values = python_("score", {{"sums", texts}});
    std::vector<Score> scores;
    for (const auto& [name, value] : values.items())
      scores.push_back({.name = name, .value = number_in(value)});
    return scores;
  }

 private:
  ModelDescription model_;
  Callback python_;
};

}  // namespace

ModelDescription torch_description(const Json& json) {
  ModelDescription model{.layout = {.tensors = parameters_in(json.at("tensors")),
                                    .size = json.at("size"),
                                    .frozen = parameters_in(json.at("frozen")),
                                    .frozen_size = json.at("frozen_size"),
                                    .tables = torch_tables_in(json.at("tables")),
                                    .provided_optimizer = provided_optimizer_in(json)},
                         .has_initial_checkpoint = true,
                         .code_digest = hash_text(json.at("code").dump()),
                         .model_json = json.at("model_json"),
                         .has_eval_data = !json.at("eval_data").is_null(),
                         .goal = json.at("maximize") ? Goal::maximize : Goal::minimize,
                         .scoring_digest = hash_text(json.at("maximize").dump()),
                         .metrics_digest = hash_text(json.at("metrics").dump())};
  for (const Json& group : json.at("groups"))
    model.layout.torch_groups.push_back(torch_group_in(group));
  // A model of tables alone, or with a provided optimizer, has PyTorch's other rules too.
  if (model.layout.torch_groups.empty()) model.layout.torch_groups.emplace_back();
  return model;
}

std::unique_ptr<Provider> make_torch_provider(ModelDescription model, Callback python) {
  return std::make_unique<TorchProvider>(std::move(model), std::move(python));
}

}  // namespace holdfast
