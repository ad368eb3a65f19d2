#include "master/eval_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/random.h"
#include "core/base/text.h"

namespace holdfast {

EvalRun EvalRun::of_export(Context& context, const Membership& membership) {
  return {context, membership, {}, true};
}

EvalRun EvalRun::of_checkpoint(Context& context, const Membership& membership, Step step) {
  const Evaluate request{.checkpoint = step, .max_examples = context.config.job.eval.max_examples};
  return {context, membership, request, false};
}

EvalRun EvalRun::of_segment(Context& context, const Membership& membership, Step step,
                            Segment segment) {
  const Evaluate request{.checkpoint = step,
                         .max_examples = context.config.job.eval.max_examples,
                         .segment = std::move(segment)};
  return {context, membership, request, false};
}

EvalRun EvalRun::of_best(Context& context, const Membership& membership) {
  const Evaluate request{.is_of_best = true, .max_examples = context.config.job.eval.max_examples};
  return {context, membership, request, false};
}

EvalRun::EvalRun(Context& context, const Membership& membership, const Evaluate& whole,
                 bool is_shared)
    : context_(&context), membership_(&membership), tasks_(is_shared ? kEvaluationParts : 1) {
  // The id must differ from any that an earlier master gave, whose results replicas may still be
  // reporting.
  const std::uint64_t id = RandomKey(static_cast<std::uint64_t>(context.config.self()))
                               .with(context.now().time_since_epoch().count())
                               .bits(whole.is_of_best ? ~Step{0} : whole.checkpoint.value_or(0));
  for (std::uint32_t part = 0; part < tasks_.size(); ++part) {
    tasks_[part].request = whole;
    tasks_[part].request.task = {.run = id, .part = is_shared ? std::optional(part) : std::nullopt};
  }
}

std::optional<EvalRun::Outcome> EvalRun::advance(const Fitness& fitness) {
  for (Task& task : tasks_) collect(task);
  if (std::ranges::all_of(tasks_, [](const Task& task) { return task.result.has_value(); })) {
    Outcome outcome = add_up();
    if (!outcome.error.empty() || !tasks_.back().request.task.part) return outcome;
    add_merge();
  }
  const auto is_open = [](const Task& task) {
    return !task.result && task.taker == Incarnation::none;
  };
  std::vector<const Replica*> takers;
  if (std::ranges::any_of(tasks_, is_open)) takers = free_takers(fitness);
  for (Task& task : tasks_) {
    if (!is_open(task) || takers.empty()) continue;
    const Replica* taker = takers.back();
    takers.pop_back();
    task.taker = taker->identity.incarnation;
    task.asked_on = taker->link;
    context_->send(task.asked_on, task.request, task.sums);
  }
  const bool has_hope = std::ranges::any_of(membership_->replicas(), [&](const auto& entry) {
    return entry.second.is_present() && fitness(entry.second) > 0 && !failed_.contains(entry.first);
  });
  if (has_hope || failed_.empty()) return std::nullopt;
  return Outcome{.error = first_error_, .found_damage = found_damage_};
}

void EvalRun::ask_again() {
  for (Task& task : tasks_) task.taker = Incarnation::none;
}

void EvalRun::collect(Task& task) {
  if (task.taker == Incarnation::none) return;
  const Replica* taker = membership_->find(task.taker);
  if (taker != nullptr && taker->link == task.asked_on) {
    const EvaluationReport& report = taker->work.evaluation;
    if (report.task != task.request.task || !report.is_done) return;
    if (report.error.empty()) {
      if (!report.output) return;  // The output comes once the request has arrived.
      task.result = report.output;
    } else {
      failed_.insert(taker->name());
      found_damage_ |= report.found_damage;
      if (first_error_.empty()) first_error_ = describe(taker->identity) + ": " + report.error;
    }
  }
  task.taker = Incarnation::none;
}

std::vector<const Replica*> EvalRun::free_takers(const Fitness& fitness) const {
  std::set<Incarnation> busy;
  for (const Task& task : tasks_) busy.insert(task.taker);
  std::vector<const Replica*> takers;
  for (const auto& [name, replica] : membership_->replicas()) {
    if (replica.is_responsive(context_->now()) && !failed_.contains(name) &&
        !busy.contains(replica.identity.incarnation) && fitness(replica) > 0) {
      takers.push_back(&replica);
    }
  }
  std::ranges::sort(takers, [&](const Replica* left, const Replica* right) {
    return std::pair(fitness(*left), right->name()) < std::pair(fitness(*right), left->name());
  });
  return takers;
}

EvalRun::Outcome EvalRun::add_up() const {
  EvalResult total;
  for (const Task& task : tasks_) {
    const EvalResult& part = task.result.value().result;
    total.examples += part.examples;
    total.omitted += part.omitted;
    if (!part.damage.empty()) total.damage = part.damage;
  }
  const DataSpec& data = context_->config.job.data;
  if (total.omitted.damaged > data.max_bad_records)
    return {.error = too_much_damage(data, total.damage)};
  if (total.examples == 0) return {.error = "the evaluation data holds no example"};
  return {.output = {.result = std::move(total),
                     .scores = tasks_.back().result->scores,
                     .images = tasks_.front().result->images}};
}

void EvalRun::add_merge() {
  PartSums sums;
  sums.reserve(tasks_.size());
  for (Task& task : tasks_) sums.push_back(std::move(task.result.value().result.sums));
  const EvaluationTask merge{.run = tasks_.front().request.task.run, .is_merge = true};
  tasks_.push_back({.request = {.task = merge}, .sums = pack_sums(sums)});
}

Activity EvalRun::activity() const {
  const std::string subject = checkpoint() ? fmt::format("step {}", *checkpoint()) : "the model";
  const Step step = checkpoint().value_or(0);
  std::uint64_t examples = 0;
  std::vector<const Replica*> takers;
  std::string holdup;
  for (const Task& task : tasks_) {
    if (task.result) examples += task.result->result.examples;
    const Replica* taker = membership_->find(task.taker);
    if (taker == nullptr) continue;
    takers.push_back(taker);
    if (taker->work.evaluation.task != task.request.task) continue;
    examples += taker->work.evaluation.examples;
    if (holdup.empty() && !taker->work.reading.empty()) {
      holdup = fmt::format(" ({} is reading {})", to_string(taker->name()), taker->work.reading);
    }
  }
  if (takers.empty())
    return {{Activity::Kind::awaiting_evaluator, step},
            "waiting for a replica to evaluate " + subject};
  // A part without examples is progress too.
  const auto done =
      std::ranges::count_if(tasks_, [](const Task& task) { return task.result.has_value(); });
  const std::string parts =
      done > 0 ? fmt::format(" and {} of {} parts", done, kEvaluationParts) : "";
  return {
      {Activity::Kind::evaluating, step, examples + done},
      fmt::format(
          "evaluating {}: {}{} so far, by {}{}", subject, counted(examples, "example"), parts,
          takers.size() == 1 ? describe(takers[0]->identity) : counted(takers.size(), "replica"),
          holdup)};
}

}  // namespace holdfast
