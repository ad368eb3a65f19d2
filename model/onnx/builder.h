#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "model/onnx/model.h"

namespace holdfast {

class OnnxBuilder;
using OnnxAttributes = std::vector<OnnxAttribute>;

/// A value in the graph of a builder, which must outlive it. Whatever is done with it adds nodes to
/// that graph. The default is an optional input that is left out.
class Symbol {
 public:
  Symbol() = default;
  Symbol(OnnxBuilder& builder, std::string name, OnnxType type)
      : builder_(&builder), name_(std::move(name)), type_(type) {}

  explicit operator bool() const { return builder_ != nullptr; }
  OnnxBuilder& builder() const { return *builder_; }
  const std::string& name() const { return name_; }
  OnnxType type() const { return type_; }

  /// The result of an operator that reads this value and then `others`, and keeps its type.
  Symbol apply(std::string op, std::vector<Symbol> others = {},
               OnnxAttributes attributes = {}) const;
  /// The same value, declared to be of `type`: for an operator that changes the type. It converts
  /// nothing.
  Symbol typed(OnnxType type) const { return {*builder_, name_, type}; }
  Symbol cast(OnnxType type) const;
  /// A scalar of this value's type.
  Symbol like(double number) const;
  /// Lets an operand be a number or a Symbol.
  static Symbol like(const Symbol& other) { return other; }

  /// Keeps the batch, and gives each example this shape.
  Symbol reshape(Shape example) const;
  Symbol transpose(Shape order) const {
    return apply("Transpose", {}, {{"perm", std::move(order)}});
  }
  Symbol unsqueeze(std::int64_t axis) const;
  Symbol squeeze(std::int64_t axis) const;
  /// Sums over `axes`, and removes them.
  Symbol sum(Shape axes) const;
  /// Slices the last axis.
  Symbol slice(std::int64_t begin, std::int64_t end) const;
  /// Gathers along the first axis.
  Symbol operator[](const Symbol& places) const { return apply("Gather", {places}); }

  // As in NumPy, but the division of integers rounds towards zero.
  Symbol operator+(const auto& other) const { return apply("Add", {like(other)}); }
  Symbol operator-(const auto& other) const { return apply("Sub", {like(other)}); }
  Symbol operator*(const auto& other) const { return apply("Mul", {like(other)}); }
  Symbol operator/(const auto& other) const { return apply("Div", {like(other)}); }
  Symbol operator%(const auto& other) const { return apply("Mod", {like(other)}); }
  Symbol at_least(const auto& other) const { return apply("Max", {like(other)}); }
  Symbol at_most(const auto& other) const { return apply("Min", {like(other)}); }
  Symbol equals(const auto& other) const { return compare("Equal", like(other)); }
  Symbol operator<(const auto& other) const { return compare("Less", like(other)); }
  Symbol operator>(const auto& other) const { return compare("Greater", like(other)); }
  Symbol operator>=(const auto& other) const { return compare("GreaterOrEqual", like(other)); }
  Symbol is_nan() const { return apply("IsNaN").typed(OnnxType::boolean); }

 private:
  Symbol compare(std::string op, const Symbol& other) const;

  OnnxBuilder* builder_ = nullptr;
  std::string name_;
  OnnxType type_ = OnnxType::float32;
};

Symbol where(const Symbol& condition, const Symbol& yes, const Symbol& no);
Symbol concat(const std::vector<Symbol>& parts, std::int64_t axis);

/// Makes an OnnxModel. A name that is taken gets a number after it. For one thread.
class OnnxBuilder {
 public:
  OnnxBuilder() = default;
  OnnxBuilder(const OnnxBuilder&) = delete;
  OnnxBuilder& operator=(const OnnxBuilder&) = delete;

  /// Values are named "`scope`/..." from now on, for people who look at the graph.
  void enter(std::string scope) { scope_ = std::move(scope); }

  Symbol input(OnnxPort port);
  /// The port takes the value's type.
  void output(const Symbol& value, OnnxPort port);

  /// Gives the last of the node's `outputs`, with the type of its first input.
  Symbol node(std::string op, const std::vector<Symbol>& inputs, OnnxAttributes attributes = {},
              std::size_t outputs = 1);

  /// A tensor with no name is named after the scope.
  Symbol constant(OnnxTensor tensor);
  // Without a shape, each of these four makes a vector.
  Symbol floats(std::vector<float> values, Shape shape = {}, std::string name = "");
  Symbol doubles(std::vector<double> values);
  Symbol integers(std::vector<std::int64_t> values, Shape shape = {});
  Symbol strings(std::vector<std::string> values);
  /// A float32, a float64 or an int64.
  Symbol scalar(double number, OnnxType type);

  /// Leaves out all that no output needs, inputs too. So it costs nothing to offer a value.
  OnnxModel finish() &&;

 private:
  std::string unique(const std::string& name);

  OnnxModel model_;
  std::string scope_;
  std::set<std::string> names_;
  /// How often each name was asked for when it was already taken.
  std::map<std::string, int> repeats_;
  std::map<std::pair<double, OnnxType>, Symbol> scalars_;
};

}  // namespace holdfast
