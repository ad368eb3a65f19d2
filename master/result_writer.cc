#include "master/result_writer.h"

#include <algorithm>
#include <memory>

#include "checkpoint/manifest.h"
#include "core/base/error_kind.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "core/storage/term_store.h"
#include "fault/record.h"

namespace holdfast {
namespace {

constexpr Duration kTimeToFlush = std::chrono::seconds(10);
constexpr Duration kTimeToHangUp = 5 * kHeartbeat;

void take_saved_totals(const Context& context, Step checkpoint, Result& result) {
  take_totals({.step = checkpoint}, context.config.model, result);
  if (checkpoint == 0) return;
  try {
    take_totals(read_manifest(context.store, checkpoint).progress, context.config.model, result);
  } catch (const Error&) {
    result.resumable = false;
  }
}

void write_final_state(const Context& context, const std::string& record, const std::string& events,
                       const Status& status) {
  try {
    write_record(context.store, context.config.term, record);
    context.store.append(kEventsFile, events);
    context.store.write_text(kStatusFile, to_json(status), Durability::cached);
    context.store.flush(kTimeToFlush);
  } catch (const Error& error) {
    context.log(error.what());
  }
}

bool has_chief(const Membership& membership) {
  return std::ranges::any_of(membership.supervisors(), [](const auto& entry) {
    return entry.second.identity.is_chief && entry.second.link != LinkId::none;
  });
}

}  // namespace

ResultWriter::ResultWriter(Context& context, EventLog& event_log, Membership& membership,
                           std::string record, Result result, Status status, Step checkpoint)
    : context_(context),
      membership_(membership),
      result_(std::move(result)),
      has_chief_(has_chief(membership)) {
  EventFields fields{{"step", result_.exit_status == kFinished ? result_.steps : checkpoint}};
  if (!result_.error.empty()) fields.emplace_back("error", result_.error);
  event_log.note(result_.status(), fields);
  context.runtime.run(
      Background::small_io,
      [this, checkpoint, &observer = event_log.observer(), record = std::move(record),
       status = std::move(status), events = event_log.take_unwritten()] {
        if (result_.exit_status != kFinished) take_saved_totals(context_, checkpoint, result_);
        write_final_state(context_, record, events, status);
        if (result_.has_failed() && !has_chief_)
          context_.store.write_text(kMissedFailureFile, "\n", Durability::synced);
        write_result(context_.store, result_);
        observer.on_end(ended_status(status, result_));
      },
      [this, &event_log, checkpoint](const std::exception_ptr& error) {
        if (is_error_of<Deposed>(error)) return context_.runtime.exit(kFinished);
        if (is_outage(error) && result_.exit_status == kFinished) {
          result_ = {.exit_status = kStopped, .error = message_of(error), .resumable = true};
          result_.steps = checkpoint;
        } else if (error && result_.exit_status == kFinished) {
          result_ = {.exit_status = kFailed, .error = message_of(error)};
        } else if (error) {
          event_log.warn(message_of(error));
        }
        context_.log(result_.summary());
        written_at_ = context_.now();
        advance();
      });
}

void ResultWriter::advance() {
  if (!written_at_) return;
  const auto notify = [&](const Member& member) {
    if (member.link != LinkId::none && notified_.insert(member.link).second) {
      context_.send(member.link, end_for(member.identity));
    }
  };
  for (const auto& [incarnation, supervisor] : membership_.supervisors()) notify(supervisor);
  for (const auto& [name, replica] : membership_.replicas()) notify(replica);
  // The master's own supervisor waits for it, and so is the last to hang up.
  if (membership_.links().size() <= 1 || context_.now() - *written_at_ > kTimeToHangUp) {
    context_.runtime.exit(kFinished);
  }
}

End ResultWriter::end_for(const Identity& identity) const {
  const bool leads = identity.incarnation == context_.config.hello.identity.supervisor;
  return end_of_job(result_, identity.is_chief || (leads && !has_chief_));
}

void take_totals(const Progress& progress, const ModelDescription& model, Result& result) {
  result.steps = progress.step;
  result.epochs = progress.epoch;
  result.examples = progress.examples;
  result.skipped = progress.skipped;
  result.counters = name_counters(model, progress.counters);
}

End end_of_job(const Result& result, bool answers) {
  const bool is_passed_on = answers || result.is_stopped();
  return {.exit_status = is_passed_on ? result.exit_status : kFinished,
          .line = result.summary(),
          .is_answer = answers};
}

}  // namespace holdfast
