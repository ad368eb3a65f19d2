#include "fault/admission.h"

#include <fmt/core.h>

namespace holdfast {
namespace {

std::string_view objection_to(const Hello& hello, const ProcessConfig& config) {
  const Hello& own = config.hello;
  const bool has_job_file = config.job.provider.empty();
  if (hello.job_digest != own.job_digest) {
    return !has_job_file ? "its model, optimizer or settings differ from the master's"
                         : "its job file or its --set options differ from the master's";
  }
  if (hello.data_digest != 0 && hello.data_digest != own.data_digest) {
    return has_job_file ? "its data.train files differ from the master's"
                        : "its training data, its code or its libraries differ from the master's; "
                          "seed whatever is random in making the data or the optimizer's state";
  }
  return "";
}

std::string hardware_of(const Identity& identity) {
  return identity.gpu.empty() ? identity.processor : identity.processor + " and " + identity.gpu;
}

}  // namespace

bool Admission::admit(LinkId link, const Hello& hello) {
  const Identity& identity = hello.identity;
  if (const auto objection = objection_to(hello, context_.config); !objection.empty()) {
    const std::string line = fmt::format("{} was turned away: {}", describe(identity), objection);
    if (!identity.name) events_.warn(line);
    context_.send(link, End{.exit_status = kBadInput, .line = line});
  } else if (!membership_.admit(link, identity, context_.now())) {
    refuse_duplicate(identity);
  } else {
    if (!identity.name) return true;
    context_.log(fmt::format("{} has called, as process {}", describe(identity), identity.pid));
    events_.note("joined", *identity.name, {{"host", identity.host}});
    if (identity.name->role != Role::evaluator) compare_processor(identity);
    return true;
  }
  context_.runtime.close(link);
  return false;
}

// A platform may start a replacement before the old process is gone, so a duplicate gets some time.
void Admission::refuse_duplicate(const Identity& identity) {
  const Replica& holder = membership_.replicas().at(*identity.name);
  if (!holder.is_present()) return;
  const std::string line = fmt::format("{} was turned away: {} is already running",
                                       describe(identity), describe(holder.identity));
  Duplicate& duplicate = duplicates_[*identity.name];
  if (duplicate.incarnation != identity.incarnation) {
    duplicate = {.incarnation = identity.incarnation, .since = context_.now()};
    events_.warn(line);
  }
  const auto supervisor = membership_.supervisors().find(identity.supervisor);
  if (context_.now() - duplicate.since > 3 * context_.config.timeout() &&
      supervisor != membership_.supervisors().end() &&
      identity.supervisor != context_.config.hello.identity.supervisor) {
    context_.send(supervisor->second.link, End{.exit_status = kBadInput, .line = line});
  }
}

void Admission::compare_processor(const Identity& identity) {
  if (!first_worker_or_server_) first_worker_or_server_ = identity;
  const bool is_worker = identity.name->role == Role::worker;
  if (is_worker && !first_worker_) first_worker_ = identity;
  const bool has_other_cpu = identity.processor != first_worker_or_server_->processor;
  const bool has_other_gpu = is_worker && identity.gpu != first_worker_->gpu;
  if ((!has_other_cpu && !has_other_gpu) || std::exchange(has_warned_of_processors_, true)) return;
  const Identity& other = has_other_cpu ? *first_worker_or_server_ : *first_worker_;
  events_.warn(fmt::format(
      "{} computes with {}, and {} with {}; they round differently, so the model's last bits "
      "will depend on which does what",
      describe(other), hardware_of(other), describe(identity), hardware_of(identity)));
}

}  // namespace holdfast
