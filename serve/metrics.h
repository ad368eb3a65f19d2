#pragma once

#include <map>
#include <mutex>
#include <string>

#include "core/http/message.h"
#include "report/exposition.h"
#include "serve/model_updater.h"

namespace holdfast {

/// Counts the requests for predictions. Any thread may call it.
class RequestMeter {
 public:
  RequestMeter();

  void add(HttpStatus status, Duration took);
  void expose(Exposition& out) const;

 private:
  mutable std::mutex mutex_;
  // Guarded by the mutex.
  std::map<HttpStatus, std::uint64_t> by_status_;
  BucketCounts seconds_;
};

/// The body of /metrics.
std::string serving_metrics(const RequestMeter& requests, const ResponderPool& pool,
                            const UpdateFigures& updates);

}  // namespace holdfast
