#pragma once

#include <string>

#include "core/job/data_spec.h"
#include "core/job/value.h"

namespace holdfast {

/// "none", a number, a time such as "15 minutes", or { every = "1 day", except = ["sunday"] }.
struct TimeStepForm {
  static void read(const Value& value, TimeStep& field);
  static Value write(const TimeStep& field);
};

/// For people: "1 day except on saturday and sunday".
std::string to_string(const TimeStep& step);

}  // namespace holdfast
