#include "fault/record.h"

#include <algorithm>

#include "core/storage/file_names.h"
#include "core/storage/lease.h"
#include "report/json.h"

namespace holdfast {
namespace {

Json holder_fields(const Holder& holder) {
  return {
      {"index", holder.index}, {"incarnation", holder.incarnation}, {"address", holder.address}};
}

Holder holder_in(const Json& json) {
  return {.index = json.at("index"),
          .incarnation = json.at("incarnation"),
          .address = json.at("address")};
}

Json placement_fields(const Placement& placement) {
  Json shards = Json::array();
  for (const ShardPlacement& shard : placement.shards) {
    shards.push_back({{"primary", holder_fields(shard.primary)},
                      {"follower", shard.follower ? holder_fields(*shard.follower) : Json()},
                      {"pairing", shard.pairing}});
  }
  Json members = Json::array();
  for (const GroupMember& member : placement.group.members) {
    members.push_back({{"holder", holder_fields(member.holder)},
                       {"has_state", member.has_state},
                       {"is_catching_up", member.is_catching_up}});
  }
  return {{"timeline", placement.timeline},
          {"origin", placement.origin},
          {"view", placement.view},
          {"last_pairing", placement.last_pairing},
          {"shards", shards},
          {"members", members},
          {"is_relayed", placement.group.is_relayed},
          {"uses_nccl", placement.group.uses_nccl}};
}

Placement placement_in(const Json& json) {
  Placement placement{.timeline = json.at("timeline"),
                      .origin = json.at("origin"),
                      .view = json.at("view"),
                      .last_pairing = json.at("last_pairing")};
  for (const Json& shard : json.at("shards")) {
    const Json& follower = shard.at("follower");
    placement.shards.push_back(
        {.primary = holder_in(shard.at("primary")),
         .follower = follower.is_null() ? std::nullopt : std::optional(holder_in(follower)),
         .pairing = shard.at("pairing")});
  }
  placement.group.is_relayed = json.at("is_relayed");
  // Format 1 has neither "uses_nccl" nor "is_catching_up".
  placement.group.uses_nccl = json.value("uses_nccl", false);
  for (const Json& member : json.at("members")) {
    placement.group.members.push_back({.holder = holder_in(member.at("holder")),
                                       .has_state = member.at("has_state"),
                                       .is_catching_up = member.value("is_catching_up", false)});
  }
  return placement;
}

Json milestone_fields(const std::optional<Milestone>& milestone) {
  if (!milestone) return {};
  return {{"time", milestone->unix_time}, {"examples", milestone->examples}};
}

std::optional<Milestone> milestone_in(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return Milestone{.unix_time = json.at("time"), .examples = json.at("examples")};
}

Json eval_history_fields(const EvalHistory& eval_history) {
  Json points = Json::array();
  for (const EvalPoint& point : eval_history.points)
    points.push_back({point.step, point.score, point.epochs});
  return {{"basis", eval_history.basis},
          {"step", eval_history.step},
          {"due", eval_history.due},
          {"grades", points},
          {"best", evaluated_fields(eval_history.best)},
          {"is_best_exported", eval_history.is_best_exported},
          {"exported", evaluated_fields(eval_history.exported)}};
}

EvalHistory eval_history_in(const Json& json) {
  // Format 1 has no basis, no due step and no epochs.
  EvalHistory eval_history{.basis = json.value("basis", std::uint64_t{0}),
                           .step = json.at("step"),
                           .due = json.value("due", Step{0}),
                           .best = evaluated_in(json.at("best")),
                           .is_best_exported = json.at("is_best_exported"),
                           .exported = evaluated_in(json.at("exported"))};
  for (const Json& point : json.at("grades")) {
    eval_history.points.push_back(
        {.step = point.at(0),
         .score = number_in(point.at(1)),
         .epochs = point.size() > 2 ? point.at(2).get<std::uint64_t>() : 0});
  }
  return eval_history;
}

MasterRecord record_in(const Json& json) {
  const Json& loop = json.at("crash_loop");
  MasterRecord record{.placement = placement_in(json.at("placement")),
                      .backed = json.at("backed"),
                      .checkpoint = json.at("checkpoint"),
                      .damaged = json.at("damaged"),
                      .eval_history = eval_history_in(json.at("grading")),
                      .started = json.at("started"),
                      .began = milestone_in(json.at("began")),
                      .ended = milestone_in(json.at("ended")),
                      .crash_loop = {.step = loop.at("step"),
                                     .crashes = loop.at("crashes"),
                                     .victims = loop.at("victims"),
                                     .first_cause = loop.at("first_cause")}};
  // Format 1 has neither.
  record.last_seen_in = json.value("last_seen_in", Timeline::none);
  record.last_seen_at = json.value("last_seen_at", Step{0});
  record.segments = segment_list_from_json(json.value("segments", ""));
  if (const Json& step = json.at("went_back_to"); !step.is_null())
    record.went_back_to = step.get<Step>();
  for (const Json& lost : json.at("casualties")) {
    record.lost_replicas.push_back({.incarnation = lost.at("incarnation"),
                                    .is_counted = lost.at("judged"),
                                    .is_reported = lost.at("told"),
                                    .recovery = lost.at("recovery")});
  }
  return record;
}

}  // namespace

std::optional<std::size_t> MasterRecord::find_lost(Incarnation incarnation) const {
  const auto found = std::ranges::find(lost_replicas, incarnation, &LostReplica::incarnation);
  if (found == lost_replicas.end() || incarnation == Incarnation::none) return std::nullopt;
  return found - lost_replicas.begin();
}

std::string to_json(const MasterRecord& record) {
  const CrashLoop& loop = record.crash_loop;
  Json lost_replicas = Json::array();
  for (const LostReplica& lost : record.lost_replicas) {
    lost_replicas.push_back({{"incarnation", lost.incarnation},
                             {"judged", lost.is_counted},
                             {"told", lost.is_reported},
                             {"recovery", lost.recovery}});
  }
  return dump({{"placement", placement_fields(record.placement)},
               {"backed", record.backed},
               {"checkpoint", record.checkpoint},
               {"damaged", record.damaged},
               {"grading", eval_history_fields(record.eval_history)},
               {"segments", to_json(record.segments)},
               {"went_back_to", record.went_back_to ? Json(*record.went_back_to) : Json()},
               {"started", record.started},
               {"began", milestone_fields(record.began)},
               {"ended", milestone_fields(record.ended)},
               {"crash_loop",
                {{"step", loop.step},
                 {"crashes", loop.crashes},
                 {"victims", loop.victims},
                 {"first_cause", loop.first_cause}}},
               {"last_seen_in", record.last_seen_in},
               {"last_seen_at", record.last_seen_at},
               {"casualties", lost_replicas}},
              -1);
}

MasterRecord read_record(const Store& store) {
  std::vector<Term> terms = list_terms(store, kRecordsFolder);
  while (!terms.empty()) {
    const std::string file = file_of_term(kRecordsFolder, terms.back());
    if (std::optional<MasterRecord> record = read_json(store, file, record_in)) return *record;
    // A successor has removed it since the listing, after writing its own.
    const std::vector<Term> before = std::exchange(terms, list_terms(store, kRecordsFolder));
    if (terms == before) break;
  }
  return read_json(store, kFirstRecordFile, record_in).value_or(MasterRecord{});
}

// A successor claims its term and then reads. So if no later term has begun after the write, any
// successor will see it.
void write_record(Store& store, Term term, std::string_view text) {
  store.write_text(file_of_term(kRecordsFolder, term), text, Durability::synced);
  store.check_fence();
}

void begin_records(Store& store, Term term, MasterRecord record) {
  const Json status = Json::parse(store.read_text(kStatusFile).value_or(""), nullptr, false);
  if (status.is_object() && !record.placement.is_empty()) {
    record.last_seen_in = record.placement.timeline;
    record.last_seen_at = status.value("step", Step{0});
  }
  write_record(store, term, to_json(record));
  const std::vector<Term> terms = list_terms(store, kRecordsFolder);
  for (const Term older : terms) {
    if (older < term) store.remove(file_of_term(kRecordsFolder, older));
  }
  if (terms.size() == 1) store.remove(kFirstRecordFile);
}

MasterRecord for_new_run(const MasterRecord& last, bool holders_may_survive) {
  MasterRecord record{.placement = last.placement,
                      .backed = last.backed,
                      .checkpoint = last.checkpoint,
                      .eval_history = last.eval_history,
                      .segments = last.segments};
  if (!holders_may_survive) {
    record.segments = without_listings(last.segments);
    record.placement.shards.clear();
    record.placement.group = {};
    record.backed.clear();
  }
  return record;
}

std::string to_json(const EvalHistory& eval_history) {
  return eval_history_fields(eval_history).dump();
}

EvalHistory eval_history_from_json(std::string_view text) {
  try {
    return text.empty() ? EvalHistory{} : eval_history_in(Json::parse(text));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("a manifest's grading is damaged: {}", error.what()));
  }
}

}  // namespace holdfast
