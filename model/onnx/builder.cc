#include "model/onnx/builder.h"

#include <algorithm>
#include <ranges>

#include "core/base/error.h"

namespace holdfast {
namespace {

template <class Number>
OnnxTensor tensor_of(std::vector<Number> values, const Shape& shape) {
  expect(element_count(shape) == values.size(), "a constant has a value for each element");
  constexpr OnnxType kReal = std::is_same_v<Number, double> ? OnnxType::float64 : OnnxType::float32;
  return {.type = std::is_integral_v<Number> ? OnnxType::int64 : kReal,
          .shape = shape,
          .write_to = [values = std::move(values)](const OnnxTensor::Sink& sink) {
            sink(std::as_bytes(std::span(values)));
          }};
}

}  // namespace

Symbol Symbol::apply(std::string op, std::vector<Symbol> others, OnnxAttributes attributes) const {
  others.insert(others.begin(), *this);
  return builder_->node(std::move(op), others, std::move(attributes));
}

Symbol Symbol::cast(OnnxType type) const {
  return apply("Cast", {}, {{"to", static_cast<std::int64_t>(type)}}).typed(type);
}

Symbol Symbol::like(double number) const { return builder_->scalar(number, type_); }

Symbol Symbol::reshape(Shape example) const {
  example.insert(example.begin(), 0);  // Reshape copies the extent in place of a 0.
  return apply("Reshape", {builder_->integers(std::move(example))});
}

Symbol Symbol::unsqueeze(std::int64_t axis) const {
  return apply("Unsqueeze", {builder_->integers({axis})});
}

Symbol Symbol::squeeze(std::int64_t axis) const {
  return apply("Squeeze", {builder_->integers({axis})});
}

Symbol Symbol::sum(Shape axes) const {
  return apply("ReduceSum", {builder_->integers(std::move(axes))}, {{"keepdims", 0}});
}

Symbol Symbol::slice(std::int64_t begin, std::int64_t end) const {
  return apply("Slice",
               {builder_->integers({begin}), builder_->integers({end}), builder_->integers({-1})});
}

Symbol Symbol::compare(std::string op, const Symbol& other) const {
  return apply(std::move(op), {other}).typed(OnnxType::boolean);
}

Symbol where(const Symbol& condition, const Symbol& yes, const Symbol& no) {
  return condition.apply("Where", {yes, no}).typed(yes.type());
}

Symbol concat(const std::vector<Symbol>& parts, std::int64_t axis) {
  if (parts.size() == 1) return parts.front();
  return parts.front().builder().node("Concat", parts, {{"axis", axis}});
}

std::string OnnxBuilder::unique(const std::string& name) {
  std::string candidate = name;
  while (!names_.insert(candidate).second) {
    candidate = name + "_" + std::to_string(++repeats_[name]);
  }
  return candidate;
}

Symbol OnnxBuilder::input(OnnxPort port) {
  port.name = unique(port.name);
  const OnnxPort& added = model_.inputs.emplace_back(std::move(port));
  return {*this, added.name, added.type};
}

void OnnxBuilder::output(const Symbol& value, OnnxPort port) {
  port.name = unique(port.name);
  port.type = value.type();
  model_.nodes.push_back({.op = "Identity", .inputs = {value.name()}, .outputs = {port.name}});
  model_.outputs.push_back(std::move(port));
}

Symbol OnnxBuilder::node(std::string op, const std::vector<Symbol>& inputs,
                         OnnxAttributes attributes, std::size_t outputs) {
  OnnxNode added{.op = std::move(op), .attributes = std::move(attributes)};
  for (const Symbol& input : inputs) added.inputs.push_back(input.name());
  while (added.outputs.size() < outputs) added.outputs.push_back(unique(scope_ + "/" + added.op));
  return {*this, model_.nodes.emplace_back(std::move(added)).outputs.back(), inputs.front().type()};
}

Symbol OnnxBuilder::constant(OnnxTensor tensor) {
  tensor.name = unique(tensor.name.empty() ? scope_ + "/constant" : tensor.name);
  const OnnxTensor& added = model_.tensors.emplace_back(std::move(tensor));
  return {*this, added.name, added.type};
}

Symbol OnnxBuilder::floats(std::vector<float> values, Shape shape, std::string name) {
  if (shape.empty()) shape = {std::ssize(values)};
  OnnxTensor tensor = tensor_of(std::move(values), shape);
  tensor.name = std::move(name);
  return constant(std::move(tensor));
}

Symbol OnnxBuilder::doubles(std::vector<double> values) {
  const Shape shape{std::ssize(values)};
  return constant(tensor_of(std::move(values), shape));
}

Symbol OnnxBuilder::integers(std::vector<std::int64_t> values, Shape shape) {
  if (shape.empty()) shape = {std::ssize(values)};
  return constant(tensor_of(std::move(values), shape));
}

Symbol OnnxBuilder::strings(std::vector<std::string> values) {
  const Shape shape{std::ssize(values)};
  return constant({.type = OnnxType::string, .shape = shape, .strings = std::move(values)});
}

Symbol OnnxBuilder::scalar(double number, OnnxType type) {
  Symbol& known = scalars_[{number, type}];
  if (known) return known;
  if (type == OnnxType::float64) return known = constant(tensor_of(std::vector{number}, {}));
  expect(type == OnnxType::float32 || type == OnnxType::int64, "a scalar is a float or an int64");
  return known = constant(type == OnnxType::float32
                              ? tensor_of(std::vector{static_cast<float>(number)}, {})
                              : tensor_of(std::vector{static_cast<std::int64_t>(number)}, {}));
}

OnnxModel OnnxBuilder::finish() && {
  std::set<std::string> needed;
  const auto is_needed = [&](const OnnxNode& node) { return needed.contains(node.outputs.back()); };
  for (const OnnxPort& port : model_.outputs) needed.insert(port.name);
  for (const OnnxNode& node : std::views::reverse(model_.nodes)) {
    if (is_needed(node)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  const auto is_unused = [&](const auto& value) { return !needed.contains(value.name); };
  std::erase_if(model_.nodes, std::not_fn(is_needed));
  std::erase_if(model_.inputs, is_unused);
  std::erase_if(model_.tensors, is_unused);
  return std::move(model_);
}

}  // namespace holdfast
