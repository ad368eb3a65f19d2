#include "core/job/json_text.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/base/encoding.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/job_limits.h"

namespace holdfast {
namespace {

using Json = nlohmann::json;
using Bytes = std::vector<unsigned char>;

constexpr const char* kBytesKey = "$bytes";

Value from_json(const Json& json, std::string_view origin, int depth) {
  Value value{.origin = std::string(origin)};
  if (depth > Value::kMaxDepth) refuse_depth(value);
  if (json.is_boolean()) {
    value.type = Value::Type::flag;
    value.flag = json.get<bool>();
  } else if (json.is_number()) {
    value.type = json.is_number_float() ? Value::Type::real : Value::Type::integer;
    value.number = json.get<long double>();
  } else if (json.is_string()) {
    value.type = Value::Type::text;
    value.text = json.get<std::string>();
  } else if (json.contains(kBytesKey) && json[kBytesKey].is_array()) {
    const auto bytes = json[kBytesKey].get<Bytes>();
    value.type = Value::Type::text;
    value.text.assign(bytes.begin(), bytes.end());
  } else if (json.is_structured()) {
    value.type = json.is_array() ? Value::Type::list : Value::Type::table;
    for (auto item = json.begin(); item != json.end(); ++item) {
      value.items.push_back(from_json(*item, origin, depth + 1));
      if (json.is_object()) value.items.back().key = item.key();
    }
  }
  return value;
}

Json as_json(const Value& value) {
  Json json;
  switch (value.type) {
    case Value::Type::null:
      break;
    case Value::Type::flag:
      return value.flag;
    case Value::Type::integer:
      if (value.number < 0) return static_cast<std::int64_t>(value.number);
      return static_cast<std::uint64_t>(value.number);
    case Value::Type::real:
      return static_cast<double>(value.number);
    case Value::Type::text:
      if (is_valid_utf8(value.text)) return value.text;
      json[kBytesKey] = Bytes(value.text.begin(), value.text.end());
      break;
    case Value::Type::list:
      json = Json::array();
      for (const Value& item : value.items) json.push_back(as_json(item));
      break;
    case Value::Type::table:
      json = Json::object();
      for (const Value& item : value.items) json[item.key] = as_json(item);
      break;
  }
  return json;
}

}  // namespace

Value parse_json(std::string_view text, std::string_view origin) {
  try {
    return from_json(Json::parse(text), origin, 0);
  } catch (const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);  // "[json.exception.parse_error.101] "
    throw InputError(printable(fmt::format("{} is not valid JSON: {:.300}", origin, reason)));
  }
}

std::string format_json(const Value& value) { return as_json(value).dump(); }

}  // namespace holdfast
