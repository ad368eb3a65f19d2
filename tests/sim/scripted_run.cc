#include "tests/sim/scripted_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <list>

#include "checkpoint/manifest.h"
#include "core/storage/file_names.h"
#include "tests/sim/invariants.h"
#include "tests/sim/script_setup.h"
#include "tests/sim/transcript.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestWait = 2min;

Duration parse_seconds(std::string_view word) {
  if (!word.ends_with('s')) throw ScriptError(fmt::format("\"{}\" is no time, as 1.5s is", word));
  const auto seconds = parse_number<double>(word.substr(0, word.size() - 1));
  if (!(seconds <= to_seconds(kLongestWait))) {
    throw ScriptError(fmt::format("a time is {}s at most", to_seconds(kLongestWait)));
  }
  return from_seconds(seconds);
}

/// Messages of one kind between two processes, in any of their lives. "*" stands for any.
struct Pattern {
  std::string kind;
  std::string from;
  std::string to;

  bool covers(const Pattern& message) const {
    const auto fits = [](const std::string& own, const std::string& word) {
      return own == "*" || own == word;
    };
    return fits(kind, message.kind) && fits(from, message.from) && fits(to, message.to);
  }
  bool operator==(const Pattern&) const = default;
};

/// The cluster of a script, from its first launch on. Each public function but `take_output` and
/// `end_command` is a command, and gets as many words as kCommands allows.
class ScriptedRun {
 public:
  ScriptedRun(const ScriptSetup& setup, const Log& log);

  void launch(Words words);
  void run_for(Words words);
  void run_until_step(Words words);
  void run_until_checkpoint(Words words);
  void run_until_export(Words words);
  void run_until_held(Words words);
  void run_until_delivered(Words words);
  void finish(Words words);

  void trace(Words words) { traced_.push_back(parse_pattern(words)); }
  void hold(Words words);
  void deliver(Words words) { release(words); }
  void drop(Words words);

  void kill(Words words);
  void sigterm(Words words);
  void freeze(Words words);
  void thaw(Words words);
  void slow(Words words) { process(words[0]).set_slice_time(parse_seconds(words[1])); }
  void hang_compute(Words words) { process(words[0]).hang(Background::compute); }
  void hang_disk(Words words) { process(words[0]).hang(Background::bulk_io); }
  void hang_records(Words words) { process(words[0]).hang(Background::small_io); }
  void resume(Words words) { process(words[0]).resume(); }

  void power_off(Words words);
  void cut(Words words);
  void mend(Words words);

  void damage(Words words);
  void fill_disk(Words words) { disk_.set_full(true, words.empty() ? "" : words[0]); }
  void free_disk(Words /*words*/) { disk_.set_full(false); }

  void show_versions(Words /*words*/) {
    transcript_.add("versions: " + transcript_.describe_versions());
  }
  void show_files(Words words);

  void end_command();
  /// Ends a block, and its traces.
  Lines take_output();

 private:
  struct Hold {
    Pattern pattern;
    /// How many such messages may still pass.
    std::uint32_t skip = 0;
    /// The links on which such a message waits.
    std::set<LinkId> links;
  };

  bool admit(LinkId link, Incarnation from, Incarnation to, Message message);
  void run_until(const std::function<bool()>& is_over);
  /// Ends the hold that `words` name, or all. Returns the links on which messages were waiting.
  std::set<LinkId> release(Words words);

  Pattern parse_pattern(Words words);
  bool is_host(const std::string& word) const;
  Host& host(const std::string& word);
  /// A replica's present life, or a host's supervisor.
  Process& process(const std::string& word);
  /// A replica's present life, or all the processes of a host.
  std::vector<Process*> processes(const std::string& word);
  /// Calls `action` for both directions between the two hosts, or between the one and every other.
  void for_each_route(Words hosts,
                      const std::function<void(const std::string&, const std::string&)>& action);
  std::string file_beginning(const std::string& start) const;

  World world_;
  Scenario scenario_;
  Disk disk_{world_};
  Network network_{world_, scenario_.latency,
                   from_seconds(scenario_.toy.job.cluster.timeout_seconds)};
  Environment environment_{
      .world = world_, .network = network_, .disk = disk_, .scenario = scenario_};
  Invariants invariants_{environment_};
  Cluster cluster_;
  Transcript transcript_{cluster_};
  Codec codec_;

  std::list<Hold> holds_;
  std::vector<Pattern> traced_;
  /// Nothing once such a message has arrived.
  std::optional<Pattern> awaited_;
  std::set<std::string> powered_off_;
};

ScriptedRun::ScriptedRun(const ScriptSetup& setup, const Log& log)
    : world_(World::scripted(log)), scenario_(setup.scenario()) {
  for (std::size_t index = 0; index < scenario_.hosts.size(); ++index) {
    Host& added = cluster_.emplace_back(environment_, index);
    added.on_line = [this, &added](std::string_view line) { transcript_.on_line(added, line); };
  }
  network_.spy = [this](Process& sender, LinkId link, std::span<const std::byte> bytes) {
    const Message message = codec_.decode(bytes);
    invariants_.on_message(sender.identity(), link, message);
    transcript_.on_send(sender.identity().incarnation, network_.peer_of(link), message);
  };
  network_.gate = [this](LinkId link, Incarnation from, Incarnation to,
                         std::span<const std::byte> bytes) {
    return admit(link, from, to, codec_.decode(bytes));
  };
  disk_.after_change = [this, check = disk_.after_change](std::string_view file) {
    check(file);
    transcript_.on_write(file);
  };
}

bool ScriptedRun::admit(LinkId link, Incarnation from, Incarnation to, Message message) {
  const Pattern seen{std::string(kind_of(message)), transcript_.name_of(from),
                     transcript_.name_of(to)};
  const auto covers = [&](const Pattern& pattern) { return pattern.covers(seen); };
  const auto found = std::ranges::find_if(holds_, covers, &Hold::pattern);
  if (found != holds_.end() && found->skip > 0) {
    --found->skip;
  } else if (found != holds_.end()) {
    if (found->links.insert(link).second) {
      transcript_.add("held " + transcript_.describe(from, to, message));
    }
    return false;
  }
  if (std::ranges::any_of(traced_, covers)) {
    transcript_.add(transcript_.describe(from, to, message));
  }
  if (awaited_ && covers(*awaited_)) awaited_.reset();
  return true;
}

void ScriptedRun::launch(Words words) {
  constexpr std::string_view kFromStep = "--from-step=";
  std::optional<Step> from_step;
  Lines names;
  for (const std::string& word : words) {
    if (word.starts_with(kFromStep)) {
      from_step = parse_number<Step>(word.substr(kFromStep.size()));
    } else {
      names.push_back(word);
    }
  }
  if (names.empty()) std::ranges::transform(cluster_, std::back_inserter(names), &Host::name);
  for (const std::string& name : names) {
    if (host(name).is_up()) throw ScriptError(name + " is running already");
    if (powered_off_.erase(name) > 0) mend({&name, 1});
    host(name).launch(from_step);
  }
}

void ScriptedRun::run_until(const std::function<bool()>& is_over) {
  const Instant deadline = world_.now() + kLongestWait;
  while (!is_over()) {
    if (world_.now() > deadline || !world_.step()) {
      transcript_.add_exits();
      throw ScriptError(fmt::format("it has not happened within {}s", to_seconds(kLongestWait)));
    }
    transcript_.on_event();
  }
}

void ScriptedRun::run_for(Words words) {
  const Instant end = world_.now() + parse_seconds(words[0]);
  world_.at(end, [] {});
  run_until([&] { return world_.now() >= end; });
}

void ScriptedRun::run_until_step(Words words) {
  run_until([this, step = parse_number<Step>(words[0])] { return transcript_.has_reached(step); });
}

void ScriptedRun::run_until_checkpoint(Words words) {
  const std::string manifest = checkpoint_file(parse_number<Step>(words[0]), kManifestName);
  run_until([&] { return disk_.size(manifest).has_value(); });
}

void ScriptedRun::run_until_export(Words /*words*/) {
  run_until([this] { return disk_.size(kWeightsFile).has_value(); });
}

void ScriptedRun::run_until_held(Words /*words*/) {
  if (holds_.empty()) throw ScriptError("there is no hold");
  run_until([this] {
    return std::ranges::none_of(holds_, [](const Hold& one) { return one.links.empty(); });
  });
}

void ScriptedRun::run_until_delivered(Words words) {
  awaited_ = parse_pattern(words);
  run_until([this] { return !awaited_; });
}

void ScriptedRun::finish(Words /*words*/) {
  run_until([this] { return std::ranges::none_of(cluster_, &Host::is_up); });
  transcript_.add_exits();
  const auto answers = [](const Host& one) {
    return one.end() && one.end()->is_answer && one.end()->exit_status == kFinished;
  };
  const auto answering = std::ranges::find_if(cluster_, answers);
  if (answering == cluster_.end()) return;
  invariants_.check_end(*answering->end());
  transcript_.add(scenario_.toy.job.train.mode == Mode::sync
                      ? "checked: the export is that of a run without faults"
                      : "checked: the export counts each example once an epoch");
}

void ScriptedRun::hold(Words words) {
  constexpr std::string_view kSkip = "skip=";
  Hold added{.pattern = parse_pattern(words.first(3))};
  if (words.size() > 3) {
    if (!words[3].starts_with(kSkip)) throw ScriptError("only skip=N may follow KIND FROM TO");
    added.skip = parse_number<std::uint32_t>(words[3].substr(kSkip.size()));
  }
  holds_.push_back(std::move(added));
}

std::set<LinkId> ScriptedRun::release(Words words) {
  const std::optional<Pattern> named =
      words.empty() ? std::nullopt : std::optional(parse_pattern(words));
  const auto is_named = [&](const Hold& one) { return !named || one.pattern == *named; };
  std::set<LinkId> links;
  for (Hold& one : holds_) {
    if (is_named(one)) links.merge(one.links);
  }
  if (links.empty()) throw ScriptError("no such message is held");
  holds_.remove_if(is_named);
  return links;
}

void ScriptedRun::drop(Words words) {
  for (const LinkId link : release(words)) network_.break_link(link);
}

void ScriptedRun::kill(Words words) {
  for (const std::string& word : words) process(word).kill("was killed by signal 9");
}

void ScriptedRun::sigterm(Words words) {
  for (const std::string& word : words) Host::terminate(process(word));
}

void ScriptedRun::freeze(Words words) {
  for (const std::string& word : words) std::ranges::for_each(processes(word), &Process::freeze);
}

void ScriptedRun::thaw(Words words) {
  for (const std::string& word : words) std::ranges::for_each(processes(word), &Process::thaw);
}

void ScriptedRun::power_off(Words words) {
  for (const std::string& word : words) {
    if (!host(word).is_up()) throw ScriptError(word + " is not running");
    cut({&word, 1});
    host(word).crash();
    powered_off_.insert(word);
  }
}

void ScriptedRun::cut(Words words) {
  for_each_route(words, [this](const auto& from, const auto& to) { network_.cut(from, to, true); });
}

void ScriptedRun::mend(Words words) {
  for_each_route(words, [this](const auto& from, const auto& to) {
    if (!powered_off_.contains(from) && !powered_off_.contains(to)) network_.mend(from, to);
  });
}

void ScriptedRun::for_each_route(
    Words hosts, const std::function<void(const std::string&, const std::string&)>& action) {
  const Host& one = host(hosts[0]);
  const Host* only = hosts.size() > 1 ? &host(hosts[1]) : nullptr;
  for (const Host& other : cluster_) {
    if (&other == &one || (only != nullptr && &other != only)) continue;
    action(one.name(), other.name());
    action(other.name(), one.name());
  }
}

void ScriptedRun::damage(Words words) {
  const std::string file = file_beginning(words[0]);
  const std::string& how = words[1];
  if (how == "unreadable") return disk_.deny_reading(file);
  if (how == "missing") return disk_.damage(file, Disk::Damage::missing, 0);
  if (how == "torn") return disk_.damage(file, Disk::Damage::torn, *disk_.size(file) / 2);
  if (how == "altered") return disk_.damage(file, Disk::Damage::altered, *disk_.size(file) - 1);
  throw ScriptError("a file can be missing, torn, altered or unreadable");
}

std::string ScriptedRun::file_beginning(const std::string& start) const {
  const std::string folder = std::filesystem::path(start).parent_path();
  const Lines names = disk_.list(folder);
  Lines found;
  for (const std::string& name : names) {
    const std::string file = fmt::format("{}/{}", folder, name);
    if (file.starts_with(start) && disk_.size(file)) found.push_back(file);
  }
  if (found.size() == 1) return found[0];
  throw ScriptError(fmt::format("{} files begin with {}; its folder has [{}]", found.size(), start,
                                fmt::join(names, ", ")));
}

void ScriptedRun::show_files(Words words) {
  const Lines names = disk_.list(words[0]);
  transcript_.add(names.empty() ? words[0] + "/ has nothing"
                                : fmt::format("{}/ has {}", words[0], fmt::join(names, " ")));
}

void ScriptedRun::end_command() {
  transcript_.on_event();
  transcript_.add_exits();
}

Lines ScriptedRun::take_output() {
  traced_.clear();
  return transcript_.take();
}

Pattern ScriptedRun::parse_pattern(Words words) {
  if (words.size() != 3) throw ScriptError("messages are named by KIND FROM TO");
  if (words[0] != "*" && !is_message_kind(words[0])) {
    throw ScriptError(fmt::format("core/protocol/codec.h lists no message \"{}\"", words[0]));
  }
  for (const std::string& word : words.subspan(1)) {
    const auto has_it = [&](const std::vector<ReplicaName>& replicas) {
      return std::ranges::count(replicas, parse_replica(word)) > 0;
    };
    if (word != "*" && !is_host(word) && std::ranges::none_of(scenario_.hosts, has_it)) {
      throw ScriptError("no host has " + word);
    }
  }
  return {words[0], words[1], words[2]};
}

bool ScriptedRun::is_host(const std::string& word) const {
  return std::ranges::count(cluster_, word, &Host::name) > 0;
}

Host& ScriptedRun::host(const std::string& word) {
  if (!is_host(word)) throw ScriptError("there is no host " + word);
  return *std::ranges::find(cluster_, word, &Host::name);
}

Process& ScriptedRun::process(const std::string& word) {
  for (const Host& each : cluster_) {
    for (const std::shared_ptr<Process>& one : each.processes()) {
      if (script_name(one->identity()) == word) return *one;
    }
  }
  throw ScriptError(word + " is not running");
}

std::vector<Process*> ScriptedRun::processes(const std::string& word) {
  Process& named = process(word);
  if (named.identity().name) return {&named};
  std::vector<Process*> all;
  std::ranges::transform(host(word).processes(), std::back_inserter(all),
                         [](const auto& one) { return one.get(); });
  return all;
}

struct Command {
  std::string_view name;
  /// One word for each; "[" marks those that may be left out, and "..." any number.
  std::string_view arguments;
  /// A command has one of the two, and all that set up come before all that run.
  void (ScriptedRun::*run)(Words) = nullptr;
  void (ScriptSetup::*set_up)(Words) = nullptr;
};

// A PROCESS is a replica, or a host for its supervisor.
constexpr auto kCommands = std::to_array<Command>({
    {.name = "job", .arguments = "KEY=VALUE...", .set_up = &ScriptSetup::set_job},
    {.name = "toy", .arguments = "OPTION...", .set_up = &ScriptSetup::set_toy},
    {.name = "host", .arguments = "HOST REPLICA...", .set_up = &ScriptSetup::add_host},
    // Runs the job's command on these hosts, or on all.
    {"launch", "[HOST...] [--from-step=N]", &ScriptedRun::launch},

    {"run for", "TIME", &ScriptedRun::run_for},
    // Every shard has reported that version.
    {"run until step", "N", &ScriptedRun::run_until_step},
    {"run until checkpoint", "N", &ScriptedRun::run_until_checkpoint},
    {"run until export", "", &ScriptedRun::run_until_export},
    // Every hold has caught a message.
    {"run until held", "", &ScriptedRun::run_until_held},
    {"run until delivered", "KIND FROM TO", &ScriptedRun::run_until_delivered},
    // Runs until every host is down, and checks the export if the job has finished.
    {"finish", "", &ScriptedRun::finish},

    // Shows such messages as they arrive, until the end of the block.
    {"trace", "KIND FROM TO", &ScriptedRun::trace},
    // Links keep their order, so all that follows a held message waits too.
    {"hold", "KIND FROM TO [skip=N]", &ScriptedRun::hold},
    {"deliver", "[KIND] [FROM] [TO]", &ScriptedRun::deliver},
    // A link loses a message only by breaking.
    {"drop", "[KIND] [FROM] [TO]", &ScriptedRun::drop},

    {"kill", "PROCESS...", &ScriptedRun::kill},
    {"sigterm", "PROCESS...", &ScriptedRun::sigterm},
    // A host freezes with all its replicas.
    {"freeze", "PROCESS...", &ScriptedRun::freeze},
    {"thaw", "PROCESS...", &ScriptedRun::thaw},
    // Its slices of each step take so long, together.
    {"slow", "PROCESS TIME", &ScriptedRun::slow},
    {"hang compute", "PROCESS", &ScriptedRun::hang_compute},
    // Its loads and writes of checkpoints and exports.
    {"hang disk", "PROCESS", &ScriptedRun::hang_disk},
    {"hang records", "PROCESS", &ScriptedRun::hang_records},
    {"resume", "PROCESS", &ScriptedRun::resume},

    // Unlike a host that is killed, it does not close its connections.
    {"power off", "HOST...", &ScriptedRun::power_off},
    // Both ways: between the two hosts, or between the one and all others.
    {"cut", "HOST [HOST]", &ScriptedRun::cut},
    {"mend", "HOST [HOST]", &ScriptedRun::mend},

    // The beginning of the file's name will do.
    {"damage", "FILE missing|torn|altered|unreadable", &ScriptedRun::damage},
    // For the files whose names begin so, or for all.
    {"fill disk", "[PREFIX]", &ScriptedRun::fill_disk},
    {"free disk", "", &ScriptedRun::free_disk},

    {"show versions", "", &ScriptedRun::show_versions},
    {"show files", "FOLDER", &ScriptedRun::show_files},
});

std::size_t count_words(std::string_view text) {
  return text.empty() ? 0 : std::ranges::count(text, ' ') + 1;
}

std::string usage_of(const Command& command) {
  return fmt::format("{}{}{}", command.name, command.arguments.empty() ? "" : " ",
                     command.arguments);
}

/// Takes the command's name off `words`, and checks how many are left.
const Command& take_command(Words& words) {
  const std::string text = fmt::format("{} ", fmt::join(words, " "));
  for (const Command& command : kCommands) {
    if (!text.starts_with(fmt::format("{} ", command.name))) continue;
    words = words.subspan(count_words(command.name));
    const std::size_t listed = count_words(command.arguments);
    const std::size_t least = listed - std::ranges::count(command.arguments, '[');
    const bool is_open_ended = command.arguments.find("...") != std::string_view::npos;
    if (words.size() < least || (words.size() > listed && !is_open_ended)) {
      throw ScriptError("usage: " + usage_of(command));
    }
    return command;
  }
  std::string message = "there is no such command, only these:";
  for (const Command& command : kCommands) message += "\n  " + usage_of(command);
  throw ScriptError(message);
}

}  // namespace

std::vector<Lines> run_script(const std::vector<ScriptBlock>& blocks, const Log& log) {
  ScriptSetup setup;
  std::optional<ScriptedRun> run;
  const auto obey = [&](Words words) {
    const Command& command = take_command(words);
    if (command.set_up != nullptr) {
      if (run) throw ScriptError("it must come before the first launch");
      return std::invoke(command.set_up, setup, words);
    }
    if (!run && command.name != "launch") throw ScriptError("nothing has been launched");
    if (!run) run.emplace(setup, log);
    std::invoke(command.run, *run, words);
    run->end_command();
  };
  const auto take_output = [&] { return run ? run->take_output() : Lines(); };

  std::vector<Lines> outputs;
  outputs.reserve(blocks.size());
  for (const ScriptBlock& block : blocks) {
    for (const ScriptCommand& command : block.commands) {
      try {
        obey(command.words);
      } catch (const std::exception& error) {
        std::string message = fmt::format("line {}: {}: {}", command.line,
                                          fmt::join(command.words, " "), error.what());
        for (const std::string& line : take_output()) message += "\n  | " + line;
        throw ScriptError(message);
      }
    }
    outputs.push_back(take_output());
  }
  return outputs;
}

}  // namespace holdfast::sim
