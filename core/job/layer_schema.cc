#include "core/job/layer_schema.h"

#include <algorithm>

#include "core/job/json_text.h"
#include "core/job/optimizer_schema.h"
#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Whole;

// In the order of the enumerators in layer_specs.h.
constexpr auto kActivations = words("linear", "relu", "leaky_relu", "elu", "selu", "gelu", "silu",
                                    "sigmoid", "tanh", "softplus", "softmax");
constexpr auto kInitializers =
    words("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "zeros");
constexpr auto kCombiners = words("mean", "sum", "signed_mean");

struct ActivationForm : Choice {
  constexpr ActivationForm() : Choice{kActivations} {}

  void read(const Value& value, Activation& field) const {
    field = value.text == "swish" ? Activation::silu : static_cast<Activation>(index_of(value));
  }
};

/// One number for both axes, or a list of two.
struct PairForm {
  Whole each;

  void read(const Value& value, Pair& field) const {
    const std::span<const Value> items = form::elements(value);
    if (items.size() != 1 && items.size() != 2)
      refuse_as_not(value, "a number, or [height, width]");
    each.read(items.front(), field[0]);
    each.read(items.back(), field[1]);
  }
  static Value write(Pair field) {
    return {.type = Value::Type::list, .items = {Whole::write(field[0]), Whole::write(field[1])}};
  }
};

/// "valid", "same", a number, [height, width], or [[top, bottom], [left, right]].
struct PaddingForm {
  static constexpr auto kNames = words("valid", "same");
  static constexpr PairForm kMargins{{.least = 0, .most = 8192}};

  static void read(const Value& value, Padding& field) {
    if (value.type == Value::Type::text) return Choice{kNames}.read(value, field.type);
    const std::span<const Value> axes = form::elements(value);
    if (axes.size() != 1 && axes.size() != 2) {
      refuse_as_not(value, R"("valid", "same", a number or [[top, bottom], [left, right]])");
    }
    Pair vertical{};
    Pair horizontal{};
    kMargins.read(axes.front(), vertical);
    kMargins.read(axes.back(), horizontal);
    field = {Padding::Type::given, {vertical[0], horizontal[0]}, {vertical[1], horizontal[1]}};
  }
  static Value write(const Padding& field) {
    if (field.type != Padding::Type::given) return Choice{kNames}.write(field.type);
    return {.type = Value::Type::list,
            .items = {PairForm::write({field.before[0], field.after[0]}),
                      PairForm::write({field.before[1], field.after[1]})}};
  }
};

/// Any table, which is kept as JSON.
struct OptionsForm {
  static void read(const Value& value, std::string& field) {
    if (value.type != Value::Type::table) refuse_as_not(value, "a table");
    field = format_json(value);
  }
  static Value write(std::string_view field) { return parse_json(field, "options"); }
};

/// What a layer's `describe` is given: the functions of a Table, and the forms that a key may have.
class LayerKeys {
 public:
  static constexpr form::Flag kFlag{};
  static constexpr form::Name kName{};
  static constexpr Whole kSize = holdfast::kSize;
  static constexpr form::Real kPositive = holdfast::kPositive;
  static constexpr form::Real kNotNegative = holdfast::kNotNegative;
  static constexpr form::Real kFraction = holdfast::kFraction;
  static constexpr form::Real kBelowOne = holdfast::kBelowOne;
  static constexpr ActivationForm kActivation{};
  static constexpr Choice kInitializer{kInitializers};
  static constexpr Choice kCombiner{kCombiners};
  static constexpr PairForm kPair{{.least = 1, .most = 8192}};
  static constexpr PaddingForm kPadding{};

  static Whole whole(std::uint64_t least, std::uint64_t most) { return {least, most}; }
  static form::Real real(double least, double most) { return {least, most}; }
  template <class Form>
  static form::ListOf<Form> list_of(const Form& each) {
    return {each};
  }

  LayerKeys(Table& table, LayerSpec& layer) : table_(table), layer_(layer) {}

  void required(std::string_view key, auto& field, const auto& form) {
    table_.required(key, field, form);
  }
  void optional(std::string_view key, auto& field, const auto& form) {
    table_.optional(key, field, form);
  }
  void omit_if_default(std::string_view key, auto& field, const auto& form) {
    table_.omit_if_default(key, field, form);
  }
  void only_if(bool applies, std::string_view subject, const std::function<void()>& describe) {
    table_.only_if(applies, subject, describe);
  }
  bool lacks(std::string_view key) const { return table_.lacks(key); }

  /// The key `optimizer`, for a layer that has tensors or a table.
  void own_optimizer() {
    optional("optimizer", layer_.optimizer, form::TableOf<OptimizerSpec>{describe_layer_optimizer});
  }
  void user_class(CustomSpec& custom) { describe_custom(table_, custom); }

 private:
  Table& table_;
  LayerSpec& layer_;
};

template <class... Specs>
constexpr auto layer_type_names(const std::variant<Specs...>* /*kind*/) {
  return words(Specs::kType.name...);
}

constexpr auto kLayerTypeNames = layer_type_names(static_cast<LayerKind*>(nullptr));
static_assert(std::ranges::all_of(kLayerTypeNames,
                                  [](std::string_view name) {
                                    return std::ranges::count(kLayerTypeNames, name) == 1;
                                  }),
              "each type of layer needs a kType with a name of its own");

}  // namespace

const LayerType& LayerSpec::type() const {
  return std::visit([]<class Spec>(const Spec&) -> const LayerType& { return Spec::kType; }, kind);
}

void describe_layer(Table& table, LayerSpec& layer) {
  LayerKeys keys(table, layer);
  table.one_of(layer.kind, kLayerTypeNames, "a layer",
               [&](Table& /*table*/, auto& spec) { spec.describe(keys); });
  table.optional("name", layer.name, form::Name{});
  table.optional("input", layer.inputs, form::ListOf<form::Name>{});
  table.omit_if_default("frozen", layer.frozen, form::Flag{});
}

void describe_custom(Table& table, CustomSpec& custom) {
  table.required("class", custom.name, form::Name{});
  table.optional("options", custom.options, OptionsForm{});
}

bool is_layer_type(std::string_view name) { return std::ranges::count(kLayerTypeNames, name) > 0; }

}  // namespace holdfast
