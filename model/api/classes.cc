#include "model/api/classes.h"

#include <fmt/core.h>

#include <set>
#include <stdexcept>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

class Collector final : public api::Registry {
 public:
  UserClasses collect() && {
    call_user("register_classes", [&] { api::register_classes(*this); });
    return std::move(classes_);
  }

 private:
  void add(std::string_view name, MakeLayer make) override {
    classes_.layers[claim("layer", name)] = std::move(make);
  }
  void add(std::string_view name, MakeLoss make) override {
    classes_.losses[claim("loss", name)] = std::move(make);
  }
  void add(std::string_view name, Recognises recognises, MakeReader make) override {
    classes_.readers.push_back({claim("reader", name), std::move(recognises), std::move(make)});
  }

  std::string claim(std::string_view kind, std::string_view name) {
    if (name.empty() || printable(name) != name) {
      throw std::invalid_argument(fmt::format("a {} cannot be named \"{}\"", kind, name));
    }
    if (!taken_.emplace(kind, name).second) {
      throw std::invalid_argument(fmt::format("the {} \"{}\" is added twice", kind, name));
    }
    return std::string(name);
  }

  UserClasses classes_;
  std::set<std::pair<std::string, std::string>> taken_;
};

}  // namespace

const UserClasses& user_classes() {
  static const UserClasses classes = Collector().collect();
  return classes;
}

void blame(std::string_view subject) {
  std::string message;
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
    message = "it threw something that is not a std::exception";
  }
  throw InputError(printable(fmt::format("{}: {}", subject, message)));
}

}  // namespace holdfast
