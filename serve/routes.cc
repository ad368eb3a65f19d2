#include "serve/routes.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/awake_clock.h"
#include "data/formats/numbers.h"
#include "serve/responder_pool.h"

namespace holdfast {
namespace {

/// SageMaker waits for 60 s.
constexpr Duration kAnswerWithin = std::chrono::seconds(55);
constexpr std::string_view kModels = "/v1/models/";
constexpr std::string_view kPredict = ":predict";
constexpr std::string_view kGet = "GET, HEAD";
constexpr std::string_view kPost = "POST";

WebResponse predict(ResponderPool& pool, const WebRequest& request, std::string_view content_type,
                    const AnswerForm& form) {
  return {.content_type =
              form.content_type == "text/csv" ? "text/csv; charset=utf-8" : form.content_type,
          .body = pool.answer({.request = request,
                               .content_type = content_type,
                               .form = form,
                               .deadline = awake_now() + kAnswerWithin})};
}

WebResponse execution_parameters(const RouteSettings& settings) {
  // Batch transform takes no more than 100 MB in all its concurrent requests.
  constexpr std::size_t kMostMb = 100;
  constexpr std::size_t kUsualMb = 6;
  const std::size_t payload = std::min<std::size_t>(settings.max_request_mb, kUsualMb);
  return {
      .body = fmt::format(
          R"({{"MaxConcurrentTransforms":{},"BatchStrategy":"MULTI_RECORD","MaxPayloadInMB":{}}})"
          "\n",
          std::min(settings.threads, kMostMb / payload), payload)};
}

WebResponse model_status() {
  return {.body = R"({"model_version_status":[{"version":"1","state":"AVAILABLE",)"
                  R"("status":{"error_code":"OK","error_message":""}}]})"
                  "\n"};
}

[[noreturn]] void refuse_path(std::string_view path) {
  throw HttpError(
      HttpStatus::not_found,
      fmt::format("there is nothing at {}; the routes are /ping, /invocations, /unknown-ids, "
                  "/v1/models/NAME and /v1/models/NAME:predict",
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

WebResponse route(ResponderPool& pool, const RouteSettings& settings, const WebRequest& request) {
  std::string_view path = request.path;
  if (path == "/invocations") {
    return only(kPost, request, [&] {
      return predict(pool, request, request.content_type, answer_form(request.accept));
    });
  }
  // SageMaker may ping with POST too.
  if (path == "/ping") {
    return only(request.method == kPost ? kPost : kGet, request,
                [] { return WebResponse{.content_type = "text/plain"}; });
  }
  if (path == "/execution-parameters") {
    return only(kGet, request, [&] { return execution_parameters(settings); });
  }
  if (path == "/unknown-ids") {
    return only(kGet, request,
                [&] { return WebResponse{.body = unknown_ids_json(pool.id_counts()) + "\n"}; });
  }
  if (!path.starts_with(kModels)) refuse_path(path);
  path.remove_prefix(kModels.size());
  const bool wants_prediction = path.ends_with(kPredict);
  if (wants_prediction) path.remove_suffix(kPredict.size());
  require_model(path, request, settings);
  if (!wants_prediction) return only(kGet, request, model_status);
  // TensorFlow Serving heeds neither Content-Type nor Accept, and its clients rely on that.
  return only(kPost, request, [&] { return predict(pool, request, "application/json", {}); });
}

}  // namespace

HttpHandler make_routes(ResponderPool& pool, RouteSettings settings) {
  return [&pool, settings = std::move(settings)](const WebRequest& request) {
    return route(pool, settings, request);
  };
}

}  // namespace holdfast
