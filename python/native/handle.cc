#include "python/native/handle.h"

namespace holdfast {

extern "C" char* holdfast_release(const char* text) {
  return answer(text, [](const Json& arguments) {
    delete pointer_in<Handle>(arguments.at("handle"));
    return Json();
  });
}

extern "C" char* holdfast_advance(const char* text) {
  return answer(text, [](const Json& arguments) {
    return handle_in<SteppedWork>(arguments.at("handle")).advance();
  });
}

}  // namespace holdfast
