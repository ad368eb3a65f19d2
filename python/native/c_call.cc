#include "python/native/c_call.h"

#include <cstdlib>
#include <cstring>

#include "core/base/error.h"
#include "core/storage/outage.h"

namespace holdfast {

char* answer(const char* arguments, const std::function<Json(const Json&)>& body) noexcept {
  Json reply;
  try {
    reply = {{"value", body(Json::parse(arguments))}};
  } catch (const InputError& error) {
    reply = {{"error", error.what()}, {"is_input", true}};
  } catch (const Outage& outage) {
    reply = {{"error", outage.what()}, {"is_input", false}, {"is_outage", true}};
  } catch (const std::exception& error) {
    reply = {{"error", error.what()}, {"is_input", false}};
  }
  return ::strdup(dump(reply, -1).c_str());
}

}  // namespace holdfast

extern "C" void holdfast_free(char* text) { std::free(text); }
