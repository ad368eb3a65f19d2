#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "include/holdfast/holdfast.h"

namespace holdfast {

struct ReaderClass {
  std::string name;
  api::Registry::Recognises recognises;
  api::Registry::MakeReader make;
};

/// What the user's program has registered. `holdfast` itself has none.
struct UserClasses {
  std::map<std::string, api::Registry::MakeLayer> layers;
  std::map<std::string, api::Registry::MakeLoss> losses;
  std::vector<ReaderClass> readers;
};

/// A constant of the program, fixed when it was linked. Throws InputError if registering fails.
const UserClasses& user_classes();

/// For a catch block: throws InputError, "SUBJECT: message", for what the user's code has thrown.
/// An Error is Holdfast's own, passing through that code, and is rethrown as it is.
[[noreturn]] void blame(std::string_view subject);

/// Calls the user's code, and reports what it throws as `blame` does.
template <class Call>
auto call_user(std::string_view subject, const Call& call) {
  try {
    return call();
  } catch (...) {
    blame(subject);
  }
}

}  // namespace holdfast
