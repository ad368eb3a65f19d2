#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/job/value.h"

// A struct's keys are described once, by a function that calls a Table for each field. That one
// description reads the struct from a document, writes it to one, and tells which keys are known.
//
// A field's *form* says how it is spelt: `read(value, field)` checks and converts, throwing
// InputError, and `write(field)` is its inverse.

namespace holdfast {

class Table {
 public:
  using Description = std::function<void(Table&)>;

  /// Throws InputError. An unknown key is reported before a missing one, which it may explain.
  static void read(const Value& source, const Description& describe);
  static Value write(const Description& describe);

  /// The field keeps its value, the default, if the key is absent.
  template <class Field, class Form>
  void optional(std::string_view key, Field& field, const Form& form) {
    if (const Value* value = visit(key)) form.read(*value, field);
    if (is_writing()) written_.set(key, form.write(field));
  }

  template <class Field, class Form>
  void optional(std::string_view key, std::optional<Field>& field, const Form& form) {
    if (const Value* value = visit(key)) form.read(*value, field.emplace());
    if (is_writing() && field) written_.set(key, form.write(*field));
  }

  /// An optional key that is not written while the field is empty.
  template <class Field, class Form>
  void omit_if_default(std::string_view key, Field& field, const Form& form) {
    omit_if_default(key, field, form, field == Field{});
  }

  /// An optional key that is left out of a written document if `is_default`.
  template <class Field, class Form>
  void omit_if_default(std::string_view key, Field& field, const Form& form, bool is_default) {
    if (!is_writing() || !is_default) optional(key, field, form);
  }

  template <class Field, class Form>
  void required(std::string_view key, Field& field, const Form& form) {
    optional(key, field, form);
    if (lacks(key) && missing_.empty()) missing_ = key;
  }

  /// The keys that `describe` names are refused unless `applies`, as not applying to `subject`.
  void only_if(bool applies, std::string_view subject, const std::function<void()>& describe);

  /// A required `type`, one of `names`, picks the alternative whose keys the table has.
  template <class... Kinds, class Describe>
  void one_of(std::variant<Kinds...>& kind, std::span<const std::string_view> names,
              std::string_view noun, const Describe& describe);

  /// Whether a document is being read and leaves `key` out: for defaults that depend on other keys.
  bool lacks(std::string_view key) const;
  /// The key's value in the document that is being read, or null.
  const Value* given(std::string_view key) const;

 private:
  struct ForeignKey {
    std::string key;
    std::string subject;
  };

  explicit Table(const Value* source) : source_(source) {}

  bool is_writing() const { return source_ == nullptr && !foreign_to_; }
  const Value* visit(std::string_view key);
  void check_keys() const;

  const Value* source_;
  Value written_{.type = Value::Type::table};
  std::vector<std::string> known_;
  std::vector<ForeignKey> foreign_;
  std::optional<std::string> foreign_to_;
  std::string missing_;
};

namespace form {

struct Flag {
  static void read(const Value& value, bool& field);
  static Value write(bool field) { return {.type = Value::Type::flag, .flag = field}; }
};

struct Whole {
  std::uint64_t least;
  std::uint64_t most;

  std::uint64_t checked(const Value& value) const;
  template <class Integer>
  void read(const Value& value, Integer& field) const {
    field = static_cast<Integer>(checked(value));
  }
  static Value write(long double field) { return {.type = Value::Type::integer, .number = field}; }
};

/// A number in an interval whose ends are included unless they are said to be open.
struct Real {
  double least;
  double most;
  bool open_below = false;
  bool open_above = false;

  void read(const Value& value, double& field) const;
  static Value write(double field) { return {.type = Value::Type::real, .number = field}; }
};

/// What a user calls a feature or a layer: printable UTF-8, and not empty.
struct Name {
  static void check(const Value& value, std::string_view name);
  static void read(const Value& value, std::string& field);
  static Value write(std::string_view field) {
    return {.type = Value::Type::text, .text = std::string(field)};
  }
};

/// A file's name, made absolute, or a URL.
struct Path : Name {
  static void read(const Value& value, std::string& field);
};

/// An enumerator, by `names` in the order of their values.
struct Choice {
  std::span<const std::string_view> names;

  std::size_t index_of(const Value& value) const;
  template <class Enum>
  void read(const Value& value, Enum& field) const {
    field = static_cast<Enum>(index_of(value));
  }
  template <class Enum>
  Value write(Enum field) const {
    return Name::write(names[static_cast<std::size_t>(field)]);
  }
};

/// The elements of a list. Anything else stands for a list of one.
std::span<const Value> elements(const Value& value);

template <class Form>
struct ListOf {
  Form form;

  template <class Element>
  void read(const Value& value, std::vector<Element>& field) const {
    field.clear();
    for (const Value& item : elements(value)) form.read(item, field.emplace_back());
  }
  template <class Element>
  Value write(const std::vector<Element>& field) const {
    Value list{.type = Value::Type::list};
    for (const Element& element : field) list.items.push_back(form.write(element));
    return list;
  }
};

template <class Spec>
struct TableOf {
  void (*describe)(Table&, Spec&);

  void read(const Value& value, Spec& field) const {
    Table::read(value, [&](Table& table) { describe(table, field); });
  }
  Value write(Spec field) const {
    return Table::write([&](Table& table) { describe(table, field); });
  }
};

}  // namespace form

template <class... Kinds, class Describe>
void Table::one_of(std::variant<Kinds...>& kind, std::span<const std::string_view> names,
                   std::string_view noun, const Describe& describe) {
  std::size_t chosen = kind.index();
  required("type", chosen, form::Choice{names});
  const std::string subject = std::string(noun) + " of type " + std::string(names[chosen]);
  // The chosen kind comes first, since its own reason to refuse a key is the most telling.
  for (const bool applies : {true, false}) {
    std::size_t index = 0;
    const auto describe_kind = [&]<class Kind>(Kind spare) {
      if (applies != (index++ == chosen)) return;
      if (applies && kind.index() != chosen) kind = spare;
      only_if(applies, subject, [&] { describe(*this, applies ? std::get<Kind>(kind) : spare); });
    };
    (describe_kind(Kinds{}), ...);
  }
}

}  // namespace holdfast
