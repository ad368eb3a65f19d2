#pragma once

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/address.h"
#include "core/base/error.h"
#include "core/storage/store.h"
#include "report/status.h"

// For source files only: this header is slow to compile.

namespace holdfast {

/// Keeps keys in the order written, which is the order that people read them in.
using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8, as a user's path may hold, are replaced rather than refused.
inline std::string dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// Reads the file `name` through `parse(json)`; nothing if there is none. Throws InputError,
/// naming the file, if it is not what `parse` expects.
template <class Parse>
auto read_json(const Store& store, std::string_view name, const Parse& parse)
    -> std::optional<decltype(parse(Json()))> {
  const std::optional<std::string> text = store.read_text(name);
  if (!text) return std::nullopt;
  try {
    return parse(Json::parse(*text));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", store.locate(name), error.what()));
  }
}

inline void to_json(Json& json, const Address& address) {
  json = {{"host", address.host}, {"port", address.port}, {"local", address.local}};
}

inline void from_json(const Json& json, Address& address) {
  address = {.host = json.at("host"), .port = json.at("port"), .local = json.at("local")};
}

inline ReplicaName replica_name_in(const Json& json) {
  return {.role = parse_role(json.at("role").get<std::string>()).value_or(Role::worker),
          .index = json.at("index")};
}

/// JSON has only null for what is not finite.
inline double number_in(const Json& json) {
  return json.is_null() ? std::nan("") : json.get<double>();
}

/// Adds each count under its key, after `prefix`.
void add_counters(const std::vector<Counter>& counters, const std::string& prefix, Json& json);
/// Adds the keys "baseline", "no_better" and "positive", each after `prefix`.
void add_score_notes(const ScoreNotes& notes, const std::string& prefix, Json& json);
ScoreNotes score_notes_in(const Json& json, const std::string& prefix);

Json evaluated_fields(const std::optional<Evaluated>& evaluated);
std::optional<Evaluated> evaluated_in(const Json& json);

Json step_time_fields(const std::optional<StepTime>& time);
std::optional<StepTime> step_time_in(const Json& json);

// Each throws InputError for a word that names no state.
JobState job_state_in(const Json& json);
ReplicaState replica_state_in(const Json& json);

Json status_fields(const Status& status);
/// Its state is "running", as in every status that a master writes.
Status status_in(const Json& json);

void to_json(Json& json, const Recovery& recovery);
void from_json(const Json& json, Recovery& recovery);

}  // namespace holdfast
