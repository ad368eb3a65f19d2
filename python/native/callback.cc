#include "python/native/callback.h"

#include <vector>

#include "core/base/hash.h"
#include "core/storage/model_directory.h"
#include "core/storage/outage.h"

namespace holdfast {
namespace {

constexpr std::string_view kExceptionFolder = "logs/exceptions";

std::string exception_file(std::string_view name) {
  return fmt::format("{}/{}", kExceptionFolder, name);
}

}  // namespace

Json Callback::operator()(const char* method, const Json& arguments) const {
  std::string text;
  function_(method, arguments.dump().c_str(), &text);
  if (text.empty()) throw Error(fmt::format("Python gave no answer to {}", method));
  Json reply = Json::parse(text);
  if (reply.contains("exception")) {
    const std::string exception = dump(reply["exception"]);
    open_model_directory(model_dir_)
        ->write_text(exception_file(fmt::format("{:016x}.json", hash_text(exception))), exception,
                     Durability::synced);
  }
  if (!reply.contains("error")) return std::move(reply.at("value"));
  if (reply.at("is_input")) throw InputError(reply["error"]);
  const std::string error = reply["error"];
  if (tells_of_outage(error)) throw Outage(error);
  throw Error(error);
}

Json read_exceptions(const Store& store) {
  Json exceptions = Json::array();
  for (const std::string& name : store.list(kExceptionFolder)) {
    Json exception = Json::parse(store.read_text(exception_file(name)).value_or(""), nullptr,
                                 /*allow_exceptions=*/false);
    if (exception.is_object()) exceptions.push_back(std::move(exception));
  }
  return exceptions;
}

void remove_exceptions(Store& store) {
  for (const std::string& name : store.list(kExceptionFolder)) store.remove(exception_file(name));
}

}  // namespace holdfast

extern "C" void holdfast_reply(std::string* reply, const char* text) { *reply = text; }
