#include "tests/sim/transcript.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <regex>
#include <typeinfo>

#include "checkpoint/manifest.h"
#include "core/storage/file_names.h"

namespace holdfast::sim {
namespace {

std::string unqualified_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = text.get();
  return name.substr(name.rfind(':') + 1);
}

template <class... Types>
Lines names_of(MessageList<Types...> /*list*/) {
  return {unqualified_name(typeid(Types))...};
}

const Lines& message_kinds() {
  static const Lines kinds = names_of(Messages());
  return kinds;
}

std::string without_measurements(std::string_view line) {
  static const std::array<std::pair<std::regex, const char*>, 5> rules{{
      {std::regex(R"(\b[\d.]+ (ms|s|min \d+ s|min)\b)"), "_ s"},
      {std::regex(R"(; paused _ s)"), ""},
      {std::regex(R"(, [\d,]+ examples/s)"), ""},
      {std::regex(R"(\bloss [-+\d.e]+)"), "loss _"},
      {std::regex(R"(\b\d[\d,]* bytes)"), "_ bytes"},
  }};
  std::string text(line);
  for (const auto& [pattern, replacement] : rules) {
    text = std::regex_replace(text, pattern, replacement);
  }
  return text;
}

std::string list_lanes(const std::vector<LaneId>& lanes) {
  std::string text;
  for (const LaneId lane : lanes) text += fmt::format(" {}", index_of(lane));
  return text;
}

std::string name_lanes(const std::vector<SliceReport>& slices) {
  std::string text = slices.size() > 1 ? "lanes" : "lane";
  for (const SliceReport& slice : slices) text += fmt::format(" {}", index_of(slice.request.lane));
  return text;
}

template <class Counter>
std::uint64_t number(Counter counter) {
  return static_cast<std::uint64_t>(counter);
}

}  // namespace

std::string script_name(ReplicaName name) {
  std::string text = to_string(name);
  std::erase(text, ' ');
  return text;
}

std::string script_name(const Identity& identity) {
  return identity.name ? script_name(*identity.name) : identity.host;
}

std::string_view kind_of(Message message) { return message_kinds().at(message.index()); }

bool is_message_kind(std::string_view word) {
  return std::ranges::count(message_kinds(), word) > 0;
}

void Transcript::on_send(Incarnation from, Incarnation to, Message message) {
  if (const auto* plan = as<Plan>(message)) {
    on_plan(from, to, *plan);
  } else if (const auto* report = as<ServerReport>(message)) {
    on_report(*report);
  } else if (as<Push>(message) != nullptr || as<BlockMessage>(message) != nullptr) {
    has_new_plan_ |= std::exchange(is_starting_, false);
  } else if (const auto* restart = as<Restart>(message)) {
    add(fmt::format("{} is told to restart {}", name_of(to), label(restart->incarnation)));
  } else if (const auto* retire = as<Retire>(message)) {
    add(fmt::format("{} is told to retire {}", name_of(to), script_name(retire->name)));
  }
}

void Transcript::on_plan(Incarnation from, Incarnation to, const Plan& plan) {
  if (plan.placement.view != placement_.view) versions_.clear();
  if (std::exchange(plan_id_, {from, plan.revision}) != std::pair(from, plan.revision)) {
    lanes_.clear();
  }
  placement_ = plan.placement;
  if (!plan.lanes.own.empty()) {
    lanes_[label(to)].assign(plan.lanes.own.begin(), plan.lanes.own.end());
  }
  has_new_plan_ = true;
}

void Transcript::on_report(const ServerReport& report) {
  if (report.view != placement_.view) return;
  for (const ShardReport& shard : report.shards) {
    if (shard.progress) versions_[shard.shard] = shard.progress->step;
    if (shard.backed_by != Pairing::none && caught_up_.insert(shard.backed_by).second) {
      add(shard_name(shard.shard) + " has two copies");
    }
  }
}

void Transcript::on_write(std::string_view file) {
  if (file.ends_with(kManifestName)) {
    add(fmt::format("published {}", file.substr(0, file.rfind('/'))));
  } else if (file.starts_with(kBestFolder) && file.ends_with(".safetensors")) {
    add("wrote best/");
  }
}

void Transcript::on_line(const Host& host, std::string_view line) {
  if (host.end()) {
    exits_[{host.end()->exit_status, without_measurements(line)}].insert(host.name());
    return;
  }
  std::string text = fmt::format("{}> {}", host.name(), without_measurements(line));
  // A host without the master says nothing but what it waits for, again and again.
  if (host.has_master() || reminders_.insert(text).second) add(std::move(text));
}

void Transcript::on_event() {
  note_new_processes();
  if (std::exchange(has_new_plan_, false) && !placement_.is_empty()) add_plan();
}

void Transcript::note_new_processes() {
  for (const Host& host : cluster_) {
    for (const std::shared_ptr<Process>& process : host.processes()) {
      const Identity& identity = process->identity();
      if (processes_.contains(identity.incarnation)) continue;
      const std::string name = script_name(identity);
      const int life = ++lives_[name];
      processes_[identity.incarnation] = {.name = name, .number = life};
      is_starting_ |= host.is_chief() && !identity.name && host.has_master();
      if (identity.name && life > 1) {
        add(fmt::format("{} starts {}", host.name(), label(identity.incarnation)));
      }
    }
  }
}

void Transcript::add_plan() {
  Lines parts{fmt::format("timeline {} from step {}, view {}", number(placement_.timeline),
                          placement_.origin, number(placement_.view))};
  for (std::size_t index = 0; index < placement_.shards.size(); ++index) {
    const ShardPlacement& shard = placement_.shards[index];
    parts.push_back(fmt::format("shard {} on {}", index, label(shard.primary.incarnation)));
    if (shard.follower) parts.back() += ", follower " + label(shard.follower->incarnation);
  }
  Lines members;
  for (const GroupMember& member : placement_.group.members) {
    members.push_back(label(member.holder.incarnation));
    if (!member.has_state) members.back() += member.is_catching_up ? " (catching up)" : " (new)";
  }
  if (!members.empty()) parts.push_back(fmt::format("group {}", fmt::join(members, ", ")));
  add_if_changed("plan", fmt::format("{}", fmt::join(parts, "; ")));

  if (is_starting_) return;
  Lines holders;
  for (const auto& [worker, lanes] : lanes_) holders.push_back(worker + " has" + list_lanes(lanes));
  add_if_changed("lanes",
                 holders.empty() ? "nobody has any" : fmt::format("{}", fmt::join(holders, ", ")));
}

void Transcript::add_if_changed(const std::string& topic, const std::string& text) {
  if (std::exchange(last_said_[topic], text) != text) add(topic + ": " + text);
}

void Transcript::add_exits() {
  for (const auto& [end, hosts] : std::exchange(exits_, {})) {
    add(fmt::format("exit {} on {}: {}", end.first, fmt::join(hosts, " "), end.second));
  }
}

Lines Transcript::take() {
  reminders_.clear();
  return std::exchange(lines_, {});
}

std::string Transcript::describe(Incarnation from, Incarnation to, Message message) const {
  std::string text = fmt::format("{} -> {}: {}", label(from), label(to), kind_of(message));
  if (const auto* push = as<Push>(message)) {
    text += fmt::format(" of {} from version {}", name_lanes(push->slices), push->version);
    if (push->ordered_as != 0) text += fmt::format(", ordered as {}", push->ordered_as);
  } else if (const auto* reply = as<PushReply>(message)) {
    text += reply->ordered_as ? fmt::format(", ordered as {}", *reply->ordered_as) : ", refused";
  } else if (const auto* pull = as<Pull>(message)) {
    text += fmt::format(" of version {}", pull->version);
  } else if (const auto* weights = as<Weights>(message)) {
    text += fmt::format(" of version {}", weights->progress.step);
  } else if (const auto* block = as<BlockMessage>(message)) {
    const BlockLabel& content = block->label;
    if (!content.slices.empty()) text += " of " + name_lanes(content.slices);
    if (content.progress) text += fmt::format(" of version {}", content.progress->step);
  } else if (const auto* update = as<Update>(message)) {
    text += fmt::format(" to version {}", update->step);
  }
  return text;
}

std::string Transcript::describe_versions() const {
  Lines parts;
  for (const auto& [shard, step] : versions_) {
    parts.push_back(fmt::format("{} at {}", shard_name(shard), step));
  }
  return parts.empty() ? "none in this view" : fmt::format("{}", fmt::join(parts, ", "));
}

bool Transcript::has_reached(Step step) const {
  const std::size_t shards = placement_.shards.size() + (placement_.group.members.empty() ? 0 : 1);
  return shards > 0 && versions_.size() == shards &&
         std::ranges::all_of(versions_, [&](const auto& entry) { return entry.second >= step; });
}

std::string Transcript::label(Incarnation process) const {
  const Life& life = processes_.at(process);
  return life.number == 1 ? life.name : fmt::format("{}#{}", life.name, life.number);
}

std::string Transcript::shard_name(ShardId shard) const {
  return shard == placement_.group_shard() ? "the group" : fmt::format("shard {}", index_of(shard));
}

}  // namespace holdfast::sim
