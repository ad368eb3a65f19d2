#include "core/net/resolver.h"
#include "core/base/thread.h"

#include <chrono>
#include <exception>
#include <optional>

namespace holdfast {

Resolver::Answer Resolver::resolve(const std::string& host, std::uint16_t port) {
  const auto promise = std::make_shared<std::promise<Result>>();
  if (const std::optional<Endpoint> endpoint = Endpoint::numeric(host, port)) {
    promise->set_value({.endpoints = {*endpoint}});
    return promise->get_future();
  }

  std::erase_if(under_way_, [](const auto& entry) { return is_ready(entry.second); });
  if (const auto found = under_way_.find({host, port}); found != under_way_.end()) {
    return found->second;
  }
  Answer answer = promise->get_future();
  start_thread("resolver", [promise, host, port, look_up = look_up_, doorbell = doorbell_] {
    try {
      promise->set_value({.endpoints = look_up(host, port)});
    } catch (const std::exception& error) {
      promise->set_value({.failure = error.what()});
    }
    doorbell->ring();
  }).detach();
  under_way_[{host, port}] = answer;
  return answer;
}

bool Resolver::is_ready(const Answer& answer) {
  return answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace holdfast
