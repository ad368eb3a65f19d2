#include "serve/routes.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/awake_clock.h"
#include "data/formats/numbers.h"
#include "serve/metrics.h"
#include "serve/responder_pool.h"

namespace holdfast {
namespace {

/// SageMaker waits for 60 s.
constexpr Duration kAnswerWithin = std::chrono::seconds(55);
constexpr std::string_view kModels = "/v1/models/";
constexpr std::string_view kPredict = ":predict";
constexpr std::string_view kGet = "GET, HEAD";
constexpr std::string_view kPost = "POST";

/// What the routes share.
struct Serving {
  ResponderPool& pool;
  const ModelUpdater& updater;
  RouteSettings settings;
  RequestMeter requests;
};

std::string version_header(std::string_view version) {
  return fmt::format("Holdfast-Model-Version: {}\r\n", version);
}

std::shared_ptr<const ServedModel> model_in(const ResponderPool& pool) {
  if (std::shared_ptr<const ServedModel> model = pool.model()) return model;
  throw HttpError(HttpStatus::unavailable, "the server is waiting for its first model");
}

WebResponse predict(ResponderPool& pool, const WebRequest& request, std::string_view content_type,
                    const AnswerForm& form) {
  model_in(pool);
  VersionedAnswer answer = pool.answer({.request = request,
                                        .content_type = content_type,
                                        .form = form,
                                        .deadline = awake_now() + kAnswerWithin});
  return {.content_type =
              form.content_type == "text/csv" ? "text/csv; charset=utf-8" : form.content_type,
          .body = std::move(answer.body),
          .headers = version_header(answer.version)};
}

/// The status that the server answers with when a handler throws `error`.
HttpStatus status_for(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const HttpError*>(&error)) return refusal->status();
  return dynamic_cast<const InputError*>(&error) != nullptr ? HttpStatus::bad_request
                                                            : HttpStatus::internal_error;
}

template <class Respond>
WebResponse metered(RequestMeter& meter, const Respond& respond) {
  const Instant began = Instant::clock::now();
  try {
    WebResponse response = respond();
    meter.add(response.status, Instant::clock::now() - began);
    return response;
  } catch (const std::exception& error) {
    meter.add(status_for(error), Instant::clock::now() - began);
    throw;
  }
}

WebResponse execution_parameters(const ServedModel& model, const RouteSettings& settings) {
  // Batch transform takes no more than 100 MB in all its concurrent requests.
  constexpr std::size_t kMostMb = 100;
  constexpr std::size_t kUsualMb = 6;
  const std::size_t payload = std::min<std::size_t>(settings.max_request_mb, kUsualMb);
  return {
      .body = fmt::format(
          R"({{"MaxConcurrentTransforms":{},"BatchStrategy":"MULTI_RECORD","MaxPayloadInMB":{}}})"
          "\n",
          std::min(model.responders->size(), kMostMb / payload), payload)};
}

WebResponse model_status(const ServedModel& model) {
  return {.body = R"({"model_version_status":[{"version":"1","state":"AVAILABLE",)"
                  R"("status":{"error_code":"OK","error_message":""}}]})"
                  "\n",
          .headers = version_header(model.version)};
}

[[noreturn]] void refuse_path(std::string_view path) {
  throw HttpError(
      HttpStatus::not_found,
      fmt::format("there is nothing at {}; the routes are /ping, /invocations, /metrics, "
                  "/unknown-ids, /v1/models/NAME and /v1/models/NAME:predict",
                  quoted_excerpt(path)));
}

/// `model` is "NAME" or "NAME/versions/N".
void require_model(std::string_view model, const WebRequest& request,
                   const RouteSettings& settings) {
  constexpr std::string_view kVersions = "/versions/";
  const std::string_view name = model.substr(0, model.find_first_of("/:"));
  const std::string_view version = model.substr(name.size());
  if (name.empty() || !(version.empty() || version.starts_with(kVersions)))
    refuse_path(request.path);
  if (settings.model_name && name != *settings.model_name) {
    throw HttpError(HttpStatus::not_found,
                    fmt::format("there is no model {}, only {}", quoted_excerpt(name),
                                quoted_excerpt(*settings.model_name)));
  }
  if (!version.empty() && version.substr(kVersions.size()) != "1") {
    throw HttpError(HttpStatus::not_found,
                    fmt::format("there is no version {}, only 1",
                                quoted_excerpt(version.substr(kVersions.size()))));
  }
}

/// Calls `respond` if the request's method is among the `allowed`.
template <class Respond>
WebResponse only(std::string_view allowed, const WebRequest& request, const Respond& respond) {
  const bool is_read = request.method == "GET" || request.method == "HEAD";
  if (allowed == kGet ? is_read : request.method == allowed) return respond();
  WebResponse response = error_response(
      HttpStatus::method_not_allowed,
      fmt::format("{} takes {}, not {}", quoted_excerpt(request.path), allowed, request.method));
  response.allow = allowed;
  return response;
}

WebResponse route(Serving& serving, const WebRequest& request) {
  ResponderPool& pool = serving.pool;
  std::string_view path = request.path;
  if (path == "/invocations") {
    return only(kPost, request, [&] {
      return metered(serving.requests, [&] {
        return predict(pool, request, request.content_type, answer_form(request.accept));
      });
    });
  }
  // SageMaker may ping with POST too.
  if (path == "/ping") {
    return only(request.method == kPost ? kPost : kGet, request, [&] {
      return WebResponse{.content_type = "text/plain",
                         .headers = version_header(model_in(pool)->version)};
    });
  }
  if (path == "/execution-parameters") {
    return only(kGet, request,
                [&] { return execution_parameters(*model_in(pool), serving.settings); });
  }
  if (path == "/metrics") {
    return only(kGet, request, [&] {
      return WebResponse{
          .content_type = kExpositionType,
          .body = serving_metrics(serving.requests, pool, serving.updater.figures())};
    });
  }
  if (path == "/unknown-ids") {
    return only(kGet, request,
                [&] { return WebResponse{.body = unknown_ids_json(pool.id_counts()) + "\n"}; });
  }
  if (!path.starts_with(kModels)) refuse_path(path);
  path.remove_prefix(kModels.size());
  const bool wants_prediction = path.ends_with(kPredict);
  if (wants_prediction) path.remove_suffix(kPredict.size());
  require_model(path, request, serving.settings);
  if (!wants_prediction) return only(kGet, request, [&] { return model_status(*model_in(pool)); });
  // TensorFlow Serving heeds neither Content-Type nor Accept, and its clients rely on that.
  return only(kPost, request, [&] {
    return metered(serving.requests,
                   [&] { return predict(pool, request, "application/json", {}); });
  });
}

}  // namespace

HttpHandler make_routes(ResponderPool& pool, const ModelUpdater& updater, RouteSettings settings) {
  return [serving = std::make_shared<Serving>(pool, updater, std::move(settings))](
             const WebRequest& request) { return route(*serving, request); };
}

}  // namespace holdfast
