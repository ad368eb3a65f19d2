#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/net/doorbell.h"
#include "core/net/endpoint.h"

namespace holdfast {

/// Looks names up, each on a thread of its own that nothing waits for: a look-up can hang for half
/// a minute and cannot be cancelled. No answer is cached. For the loop's thread.
class Resolver {
 public:
  struct Result {
    std::vector<Endpoint> endpoints;
    /// Why `endpoints` is empty.
    std::string failure;
  };
  using Answer = std::shared_future<Result>;
  using LookUp = std::function<std::vector<Endpoint>(const std::string&, std::uint16_t)>;

  /// Rings `doorbell` when an answer has become ready.
  explicit Resolver(std::shared_ptr<const Doorbell> doorbell, LookUp look_up = Endpoint::look_up)
      : doorbell_(std::move(doorbell)), look_up_(std::move(look_up)) {}

  /// A numeric host's answer is ready at once. Joins a look-up of the same address that is under
  /// way, so retries do not pile up threads.
  Answer resolve(const std::string& host, std::uint16_t port);

  static bool is_ready(const Answer& answer);

 private:
  std::shared_ptr<const Doorbell> doorbell_;
  LookUp look_up_;
  std::map<std::pair<std::string, std::uint16_t>, Answer> under_way_;
};

}  // namespace holdfast
