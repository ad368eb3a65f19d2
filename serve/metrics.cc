#include "serve/metrics.h"

#include <algorithm>
#include <array>

namespace holdfast {
namespace {

constexpr std::array kLatencyBounds{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                    0.01,   0.025,   0.05,   0.1,   0.25,   0.5,
                                    1.0,    2.5,     5.0,    10.0,  30.0};

void expose_model(const ServedModel* model, Exposition& out) {
  out.metric("serve_ready", "1 once there is a model.").sample(model != nullptr);
  if (model == nullptr) return;
  const Duration age = std::chrono::system_clock::now() - model->published;
  out.metric("serve_model_age_seconds", "The time since the model that is served was published.")
      .sample(std::max(to_seconds(age), 0.0));
  if (model->step) out.metric("serve_model_step", "The model's step.").sample(*model->step);
}

void expose_updates(const UpdateFigures& figures, Exposition& out) {
  out.metric("serve_updates_total", "Models that were taken up, with the first.")
      .sample(figures.updates);
  out.metric("serve_update_failures_total", "Models that could not be taken up.")
      .sample(figures.failures);
  out.metric("serve_update_failing", "1 while the newest model cannot be taken up.")
      .sample(figures.is_failing);
  out.metric("serve_update_seconds", "How long the last model took to load.")
      .sample(to_seconds(figures.took));
  const auto& [rows_read, rows, bytes] = figures.loader;
  out.metric("serve_rows_read_total", "Rows that were read from checkpoints.").sample(rows_read);
  if (rows) out.metric("serve_table_rows", "The rows in memory.").sample(*rows);
  if (bytes) out.metric("serve_table_bytes", "The memory of the tables.").sample(*bytes);
}

void expose_ids(std::span<const IdCount> counts, Exposition& out) {
  if (counts.empty()) return;
  out.metric("serve_ids_total", "The ids in requests.");
  for (const IdCount& count : counts) out.sample(count.ids, label("field", count.field));
  out.metric("serve_unknown_ids_total", "Those for which the model had no row.");
  for (const IdCount& count : counts) out.sample(count.unknown, label("field", count.field));
}

}  // namespace

// A rate misses the first events of a series that does not start at 0.
RequestMeter::RequestMeter()
    : by_status_{{HttpStatus::ok, 0},
                 {HttpStatus::bad_request, 0},
                 {HttpStatus::internal_error, 0},
                 {HttpStatus::unavailable, 0}},
      seconds_(kLatencyBounds) {}

void RequestMeter::add(HttpStatus status, Duration took) {
  const std::scoped_lock lock(mutex_);
  ++by_status_[status];
  if (status == HttpStatus::ok) seconds_.add(to_seconds(took));
}

void RequestMeter::expose(Exposition& out) const {
  const std::scoped_lock lock(mutex_);
  out.metric("serve_requests_total", "Requests for predictions, by the status of the answer.");
  for (const auto& [status, count] : by_status_) {
    out.sample(count, label("code", std::to_string(static_cast<unsigned>(status))));
  }
  out.histogram("serve_request_seconds", "The time that predictions were queued and computed for.",
                seconds_);
}

std::string serving_metrics(const RequestMeter& requests, const ResponderPool& pool,
                            const UpdateFigures& updates) {
  Exposition out;
  requests.expose(out);
  out.metric("serve_queued_requests", "Requests that wait for a thread.").sample(pool.queued());
  expose_model(pool.model().get(), out);
  expose_updates(updates, out);
  expose_ids(pool.id_counts(), out);
  return out.text();
}

}  // namespace holdfast
