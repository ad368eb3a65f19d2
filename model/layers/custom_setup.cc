#include "model/layers/custom.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/json_text.h"
#include "core/job/table.h"
#include "model/api/classes.h"

namespace holdfast {
namespace {

/// Gives the user's code a job's `options`, and remembers which keys it asked for. It throws only
/// InputError, "SUBJECT: complaint".
class CustomOptions final : public api::Options {
 public:
  CustomOptions(std::string_view json, std::string_view subject);

  bool has(std::string_view key) override;
  bool flag(std::string_view key) override;
  std::int64_t integer(std::string_view key) override;
  double number(std::string_view key) override;
  std::string text(std::string_view key) override;
  std::vector<std::int64_t> integers(std::string_view key) override;
  std::vector<double> numbers(std::string_view key) override;

  /// Refuses a key that nobody has asked for.
  void require_all_read() const;

 private:
  const Value& required(std::string_view key);
  std::vector<std::string> unread() const;

  Value table_;
  std::vector<std::string> asked_;
};

std::int64_t as_integer(const Value& value) {
  if (value.type != Value::Type::integer ||
      value.number > std::numeric_limits<std::int64_t>::max()) {
    refuse_as_not(value, "a whole number");
  }
  return static_cast<std::int64_t>(value.number);
}

double as_number(const Value& value) {
  if (!value.is_number()) refuse_as_not(value, "a number");
  return static_cast<double>(value.number);
}

template <class Element>
std::vector<Element> as_list(const Value& value, Element (*convert)(const Value&)) {
  std::vector<Element> list;
  std::ranges::transform(form::elements(value), std::back_inserter(list), convert);
  return list;
}

CustomOptions::CustomOptions(std::string_view json, std::string_view subject)
    : table_(parse_json(json, subject)) {
  table_.path = "options";
  assign_paths(table_);
}

bool CustomOptions::has(std::string_view key) {
  asked_.emplace_back(key);
  return table_.find(key) != nullptr;
}

bool CustomOptions::flag(std::string_view key) {
  bool flag = false;
  form::Flag::read(required(key), flag);
  return flag;
}

std::int64_t CustomOptions::integer(std::string_view key) { return as_integer(required(key)); }

double CustomOptions::number(std::string_view key) { return as_number(required(key)); }

std::string CustomOptions::text(std::string_view key) {
  const Value& value = required(key);
  if (value.type != Value::Type::text) refuse_as_not(value, "text in quotes");
  return value.text;
}

std::vector<std::int64_t> CustomOptions::integers(std::string_view key) {
  return as_list(required(key), as_integer);
}

std::vector<double> CustomOptions::numbers(std::string_view key) {
  return as_list(required(key), as_number);
}

void CustomOptions::require_all_read() const {
  const std::vector<std::string> keys = unread();
  if (keys.empty()) return;
  const std::optional<std::string> meant = nearest(keys.front(), asked_);
  refuse_at(table_, fmt::format("there is no option {}; {}", in_quotes(keys.front()),
                                meant ? "the nearest is " + in_quotes(*meant) : "it takes none"));
}

const Value& CustomOptions::required(std::string_view key) {
  if (has(key)) return table_.at(key);
  const std::optional<std::string> given = nearest(key, unread());
  refuse_at(table_,
            fmt::format("it needs the option {}{}", in_quotes(key),
                        given ? "; the nearest that is given is " + in_quotes(*given) : ""));
}

std::vector<std::string> CustomOptions::unread() const {
  std::vector<std::string> keys;
  for (const Value& member : table_.items) {
    if (std::ranges::count(asked_, member.key) == 0) keys.push_back(member.key);
  }
  return keys;
}

template <class Make>
const Make& find_class(const std::map<std::string, Make>& classes, std::string_view kind,
                       const std::string& name, std::string_view subject) {
  if (const auto found = classes.find(name); found != classes.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(classes.size());
  for (const auto& [known, make] : classes) names.push_back(known);
  if (const std::optional<std::string> meant = nearest(name, names)) {
    throw InputError(fmt::format("{}: this program registers no such {}; the nearest is {}",
                                 subject, kind, in_quotes(*meant)));
  }
  throw InputError(fmt::format(
      "{}: this program registers no {}; the model needs the program that was built with that "
      "class, in place of `holdfast` (see docs/extending.md)",
      subject, kind));
}

Initializer translated(api::Initializer initializer) {
  switch (initializer) {
    case api::Initializer::ones:
      return Initializer::ones;
    case api::Initializer::glorot_uniform:
      return Initializer::glorot_uniform;
    case api::Initializer::glorot_normal:
      return Initializer::glorot_normal;
    case api::Initializer::he_uniform:
      return Initializer::he_uniform;
    case api::Initializer::he_normal:
      return Initializer::he_normal;
    case api::Initializer::zeros:
      break;
  }
  return Initializer::zeros;
}

void require_extents(const Shape& shape, std::string_view owner) {
  if (!shape.empty() && std::ranges::min(shape) > 0) return;
  throw std::invalid_argument(
      fmt::format("{} needs one or more axes, each of at least 1, and has the shape [{}]", owner,
                  fmt::join(shape, ", ")));
}

bool is_identifier(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

class Declarations final : public api::LayerSetup {
 public:
  Declarations(api::Options& options, const std::vector<Shape>& inputs, UserLayer& layer)
      : options_(options), inputs_(inputs), layer_(layer) {}

  api::Options& options() override { return options_; }
  const std::vector<Shape>& input_shapes() const override { return inputs_; }

  void set_output_shape(Shape shape) override {
    require_extents(shape, "its output");
    layer_.shape = std::move(shape);
  }
  std::size_t add_kernel(std::string_view name, Shape shape, api::Initializer start) override {
    return add({std::string(name), std::move(shape), translated(start), true});
  }
  std::size_t add_bias(std::string_view name, Shape shape, api::Initializer start) override {
    return add({std::string(name), std::move(shape), translated(start), false});
  }

 private:
  std::size_t add(DeclaredTensor tensor) {
    const std::string label = "the tensor " + in_quotes(tensor.name);
    if (!is_identifier(tensor.name)) {
      throw std::invalid_argument(label + " needs a name of letters, digits and underscores");
    }
    if (std::ranges::count(layer_.tensors, tensor.name, &DeclaredTensor::name) > 0) {
      throw std::invalid_argument(label + " is added twice");
    }
    require_extents(tensor.shape, label);
    if (tensor.shape.size() < 2 && tensor.initializer != Initializer::zeros &&
        tensor.initializer != Initializer::ones) {
      throw std::invalid_argument(label + " starts at random, so it needs two or more axes");
    }
    layer_.tensors.push_back(std::move(tensor));
    return layer_.tensors.size() - 1;
  }

  api::Options& options_;
  const std::vector<Shape>& inputs_;
  UserLayer& layer_;
};

class LossShapes final : public api::LossSetup {
 public:
  LossShapes(api::Options& options, const Shape& output, const Shape& target)
      : options_(options), output_(output), target_(target) {}

  api::Options& options() override { return options_; }
  const Shape& output_shape() const override { return output_; }
  const Shape& target_shape() const override { return target_; }

 private:
  api::Options& options_;
  const Shape& output_;
  const Shape& target_;
};

}  // namespace

UserLayer construct_layer(const CustomSpec& spec, std::string_view subject,
                          const std::vector<Shape>& inputs) {
  const auto& make = find_class(user_classes().layers, "layer", spec.name, subject);
  CustomOptions options(spec.options, subject);
  UserLayer layer;
  Declarations setup(options, inputs, layer);
  layer.object = call_user(subject, [&] { return make(setup); });
  options.require_all_read();
  if (layer.shape.empty()) {
    throw InputError(fmt::format("{}: its constructor must call set_output_shape", subject));
  }
  return layer;
}

std::unique_ptr<api::Loss> construct_loss(const CustomSpec& spec, std::string_view subject,
                                          const Shape& output, const Shape& target) {
  const auto& make = find_class(user_classes().losses, "loss", spec.name, subject);
  CustomOptions options(spec.options, subject);
  LossShapes setup(options, output, target);
  std::unique_ptr<api::Loss> loss = call_user(subject, [&] { return make(setup); });
  options.require_all_read();
  return loss;
}

}  // namespace holdfast
