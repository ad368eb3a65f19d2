#include "cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <sstream>

#include "cli/commands.h"
#include "cli/export.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/storage/outage.h"
#include "launch/gpu_trial.h"
#include "launch/launchers/hostfile.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/remote_shell.h"
#include "launch/preflight.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostReplicas = 4096;
constexpr std::uint32_t kMostFaults = 1'000'000;
constexpr double kMostSeconds = 1e6;

/// Each has an address 127.0.0.N.
constexpr std::uint32_t kMostChaosHosts = 250;

struct ChaosFlags {
  FaultOptions fault_options;
  std::vector<std::string> roles{"worker", "ps", "master"};
  std::vector<std::string> faults{"kill", "freeze", "term"};
  std::optional<double> every_seconds;
  std::uint32_t hosts = 1;
  bool under_mpirun = false;
  std::vector<std::string> script;

  FaultOptions chosen_faults() const {
    FaultOptions chosen = fault_options;
    if (hosts > 1) chosen.scopes = {FaultScope::host, FaultScope::supervisor, FaultScope::replica};
    chosen.roles.clear();
    for (const std::string& name : roles) {
      if (const std::optional<Role> role = parse_role(name)) chosen.roles.push_back(*role);
    }
    std::erase_if(chosen.kinds, [&](FaultKind kind) {
      // "freeze" stands for both lengths.
      return std::ranges::none_of(
          faults, [&](const std::string& word) { return to_string(kind).ends_with(word); });
    });
    if (chosen.roles.empty() || chosen.kinds.empty()) {
      throw InputError("--roles and --faults each need at least one name");
    }
    if (every_seconds) {
      if (!(*every_seconds > 0 && *every_seconds <= kMostSeconds)) {
        throw InputError(fmt::format("--every must be above 0 and at most {}", kMostSeconds));
      }
      chosen.every = from_seconds(*every_seconds);
    }
    return chosen;
  }
};

/// Where the flags of all commands are parsed to.
struct Flags {
  TrainOptions train;
  std::optional<std::string> job_file;
  std::optional<std::string> model_dir;
  std::optional<std::string> hostfile;
  std::string role;
  TrainCaller caller;
  InspectOptions inspect;
  bool as_json = false;
  EvaluateOptions evaluate;
  PredictOptions predict;
  VectorsOptions vectors;
  ExportOptions exporting;
  ServeOptions serve;
  ChaosFlags chaos;

  TrainOptions train_options() const {
    TrainOptions options = train;
    options.job_file = job_file;
    options.model_dir = model_dir;
    options.cluster.role = parse_role(role);
    return options;
  }
};

bool takes_keys(const CLI::App& command) { return command.get_option_no_throw("JOB") != nullptr; }

std::optional<std::string> unknown_option(const CLI::App& command) {
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional() && !option->get_group().empty())
      known.push_back(option->get_name());
  }
  for (const std::string& word : command.remaining()) {
    const std::string name = word.substr(0, word.find('='));
    if (name.size() <= 2 || !name.starts_with("--")) continue;
    return fmt::format("there is no option {}; the nearest is {}{}", name,
                       nearest(name, known).value_or(""),
                       takes_keys(command) ? ", and keys of the job file go by their full names, "
                                             "as in --train.epochs=3"
                                           : "");
  }
  return std::nullopt;
}

/// Tuning services pass `--KEY=VALUE` or `--KEY VALUE`, which become `--set=KEY=VALUE`. No option
/// has a dot in its name, and the only value of a job that has none is its seed.
void spell_keys_as_settings(const CLI::App& command, std::vector<std::string>& words) {
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    const std::string name = word->substr(0, word->find('='));
    const bool is_key = name.find('.') != std::string::npos ||
                        (name == "--seed" && command.get_option_no_throw(name) == nullptr);
    if (!name.starts_with("--") || !is_key) continue;
    if (const auto next = word + 1;
        name == *word && next != words.end() && !next->starts_with("--")) {
      *word += "=" + *next;
      words.erase(next);
    }
    word->replace(0, 2, "--set=");
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "holdfast " HOLDFAST_VERSION);
    app_.require_subcommand(1);
    app_.footer(
        "Example: holdfast train job.toml --model-dir out\n"
        "`holdfast COMMAND --help` shows a command's options.");
    add_log_format(app_);
    add_train();
    add_check();
    add_status();
    add_stop();
    add_inspect();
    add_evaluate();
    add_predict();
    add_vectors();
    add_export();
    add_serve();
    add_chaos();
    add("replica", "", "", []() -> int { run_builtin_replica(); }).group("")->allow_extras();
    add(std::string(kGpuTrialCommand), "", "", run_gpu_trial).group("");
  }

  int run(int argc, const char* const* argv) {
    if (const auto format = environment(kLogFormatVariable)) {
      set_log_format(*format, kLogFormatVariable);
    }
    std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    if (!words.empty() && words[0] == kRemoteShellCommand)
      run_remote_shell(std::span(words).subspan(1));
    const auto name = std::ranges::find_if(
        words, [&](const std::string& word) { return actions_.contains(word); });
    if (name != words.end() && *name == "chaos") {
      const auto dashes = std::find(name, words.end(), "--");
      if (dashes != words.end()) flags_.chaos.script.assign(dashes + 1, words.end());
      words.erase(dashes, words.end());
    }
    if (name != words.end() && takes_keys(*app_.get_subcommand(*name))) {
      spell_keys_as_settings(*app_.get_subcommand(*name), words);
    }
    try {
      app_.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the end.
    } catch (const CLI::Success& request) {
      std::ostringstream text;
      app_.exit(request, text);
      output_.print(text.str());
      output_.finish();
      return kFinished;
    } catch (const CLI::ParseError& error) {
      const std::string mistake = explain(error, std::span(argv, argc));
      if (!app_.got_subcommand("train")) throw InputError(mistake);
      note_failure(mistake);
      refuse_usage(InputError(mistake));
      return kFinished;
    }
    const int status = actions_.at(app_.get_subcommands().front()->get_name())();
    output_.finish();
    return status;
  }

 private:
  CLI::App& add(const std::string& name, const std::string& purpose, std::string_view example,
                std::function<int()> action) {
    actions_[name] = std::move(action);
    CLI::App& command = *app_.add_subcommand(name, purpose);
    // The log format comes first, so that it holds for a mistake in any other option.
    add_log_format(command);
    return *command.footer(fmt::format("Example: {}", example));
  }

  static void add_log_format(CLI::App& command) {
    command
        .add_option_function<std::string>(
            "--log-format",
            [](const std::string& format) { set_log_format(format, "--log-format"); },
            "Messages as text, the default, or as a JSON object a line")
        ->type_name("text|json");
  }

  void add_overrides(CLI::App& command) {
    command
        .add_option("--set", flags_.train.overrides,
                    "Change a key of the job file, as --KEY=VALUE does too")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  void add_cluster(CLI::App& command) {
    const CLI::Validator count = CLI::Range(1U, kMostReplicas).description("");
    ClusterFlags& cluster = flags_.train.cluster;
    command.add_option("--workers", cluster.workers, "Workers; by default one for each core")
        ->type_name("N")
        ->check(count);
    command
        .add_option("--ps", cluster.servers,
                    "Parameter servers; by default one for each host, and 0 for all-reduce")
        ->type_name("N")
        ->check(CLI::Range(0U, kMostReplicas).description(""));
  }

  void add_directory(CLI::App& command) {
    command.add_option("DIR", flags_.model_dir, "The model directory")->type_name("")->required();
  }

  static void add_weights(CLI::App& command, std::string& weights) {
    command.add_option("--weights", weights, "Other weights than the final ones")
        ->type_name("best|step-N");
  }

  void add_train() {
    CLI::App& command = add(
        "train", "Train a model, or resume its training",
        "mpirun -np 4 holdfast train job.toml --model-dir out",
        [this] { return train_command(flags_.train_options(), flags_.hostfile, flags_.caller); });
    command.add_option("JOB", flags_.job_file, "The job file; SageMaker names it itself")
        ->type_name("");
    command.add_option("--model-dir", flags_.model_dir, "Where checkpoints and the model go")
        ->type_name("DIR");
    command.add_option("--job-dir", flags_.train.job_dir, "Google's name for --model-dir")
        ->type_name("DIR");
    command.add_option("--trial", flags_.train.trial, "A tuning trial, which goes to DIR/NAME")
        ->type_name("NAME");
    add_overrides(command);
    add_cluster(command);
    command
        .add_option("--role", flags_.role, "Play this role alone, as when joining a running job")
        ->type_name("ROLE")
        ->check(CLI::IsMember({"master", "ps", "worker", "evaluator"}));
    command.add_option("--from-step", flags_.train.from_step, "Go back to this checkpoint")
        ->type_name("N")
        ->check(
            CLI::Range(std::int64_t{0}, std::numeric_limits<std::int64_t>::max()).description(""));
    command.add_option("--hostfile", flags_.hostfile, "Run on these hosts, through mpirun")
        ->type_name("FILE");
    command
        .add_option("--listen", flags_.train.listen,
                    "Where the live page is served, or none; by default a free port on loopback")
        ->type_name("[HOST:]PORT");
    command.add_option("--report-to", flags_.caller.report_to)->group("");
    command.add_flag("--draw-bar", flags_.caller.draws_bar)->group("");
  }

  void add_check() {
    CLI::App& command = add("check", "Check all that train checks before its first step",
                            "holdfast check job.toml --set train.batch_size=256", [this] {
                              return check_command(*flags_.job_file, flags_.train.overrides,
                                                   flags_.model_dir, output_);
                            });
    command.add_option("JOB", flags_.job_file, "The job file")->type_name("")->required();
    add_overrides(command);
    command.add_option("--model-dir", flags_.model_dir, "Also check that the job can resume here")
        ->type_name("DIR");
  }

  void add_status() {
    CLI::App& command =
        add("status", "Show a running, finished or dead job", "holdfast status out",
            [this] { return status_command(*flags_.model_dir, flags_.as_json, output_); });
    add_directory(command);
    command.add_flag("--json", flags_.as_json, "Print JSON");
  }

  void add_stop() {
    add_directory(add("stop", "Save a running job and stop it", "holdfast stop out",
                      [this] { return stop_command(*flags_.model_dir, output_); }));
  }

  void add_inspect() {
    InspectOptions& options = flags_.inspect;
    CLI::App& command =
        add("inspect", "Show what data, a checkpoint or an export holds, or propose a job",
            "holdfast inspect train.csv --target price > job.toml",
            [this] { return inspect_command(flags_.inspect, output_); });
    command.add_option("FILE", options.path, "A file, a folder or a pattern")
        ->type_name("")
        ->required();
    CLI::Option* target =
        command.add_option("--target", options.target, "Print a job that predicts this column")
            ->type_name("COLUMN");
    command.add_option("--task", options.task, "Whether the target holds classes or a quantity")
        ->type_name("")
        ->check(CLI::IsMember({"classification", "regression"}))
        ->needs(target);
    command.add_option("--set", options.overrides, "A key of [data], such as data.decimal")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  void add_evaluate() {
    EvaluateOptions& options = flags_.evaluate;
    CLI::App& command = add("evaluate", "Score a trained model",
                            "holdfast evaluate out --data image=images.gz --data label=labels.gz",
                            [this, &options] {
                              options.model_dir = *flags_.model_dir;
                              return evaluate_command(options, output_);
                            });
    add_directory(command);
    command.add_option("--data", options.data, "Other data than the job's data.eval")
        ->type_name("PATTERN|FEATURE=FILE");
    add_weights(command, options.weights);
    add_data_settings(command, options.overrides);
    command.add_flag("--json", options.as_json, "Print JSON");
  }

  static void add_data_settings(CLI::App& command, std::vector<std::string>& overrides) {
    command.add_option("--set", overrides, "Change how the data is read")
        ->type_name("data.KEY=VALUE")
        ->allow_extra_args(false);
  }

  static void add_format(CLI::App& command, std::string& format) {
    command.add_option("--format", format, "JSON Lines, the default, CSV or Parquet")
        ->type_name("")
        ->check(CLI::IsMember({"jsonl", "csv", "parquet"}));
  }

  /// An option that may be repeated, with one name each time.
  static CLI::Option* add_names(CLI::App& command, const char* flag,
                                std::vector<std::string>& names, const char* purpose) {
    return command.add_option(flag, names, purpose)->type_name("NAME")->allow_extra_args(false);
  }

  static CLI::Option* add_layers(CLI::App& command, std::vector<std::string>& layers) {
    return add_names(command, "--layer", layers, "Only this layer's output, from its own inputs");
  }

  static void add_kept(CLI::App& command, std::vector<std::string>& columns) {
    add_names(command, "--keep", columns, "Copy this column to the output");
  }

  void add_predict() {
    PredictOptions& options = flags_.predict;
    CLI::App& command = add("predict", "Apply a trained model to data",
                            "holdfast predict out --data new.csv --format csv", [this, &options] {
                              options.model_dir = *flags_.model_dir;
                              return predict_command(options, output_);
                            });
    add_directory(command);
    command.add_option("--data", options.data, "The records, which need no labels")
        ->type_name("PATTERN|FEATURE=FILE")
        ->required();
    add_format(command, options.format);
    add_layers(command, options.layers);
    add_kept(command, options.kept);
    add_weights(command, options.weights);
    add_data_settings(command, options.overrides);
    CLI::Option* every_window = command.add_flag("--every-window", options.every_window,
                                                 "Forecast every window, not only past the end");
    command.add_flag("--actual", options.actual, "Put the actual values beside each forecast")
        ->needs(every_window);
    CLI::Option* draw =
        command
            .add_option("--draw", options.draw, "Save a detector's images, with their boxes, here")
            ->type_name("FOLDER");
    command.add_option("--draw-score", options.draw_score, "The least score that is drawn: 0.5")
        ->type_name("P")
        ->check(CLI::Range(0.0, 1.0).description(""))
        ->needs(draw);
  }

  void add_vectors() {
    VectorsOptions& options = flags_.vectors;
    CLI::App& command =
        add("vectors", "Give an embedding table's vector for each value in a file",
            "holdfast vectors out --feature film --data movies.csv --keep title", [this, &options] {
              options.model_dir = *flags_.model_dir;
              return vectors_command(options, output_);
            });
    add_directory(command);
    command.add_option("--data", options.data, "The records, which need only the values' column")
        ->type_name("PATTERN|FEATURE=FILE")
        ->required();
    command.add_option("--feature", options.feature, "The id feature, or one of its fields")
        ->type_name("NAME[.KEY]");
    command.add_option("--layer", options.layer, "The embedding or linear layer that reads it")
        ->type_name("NAME");
    add_names(command, "--column", options.columns, "Where the values are, if not as in training");
    add_kept(command, options.kept);
    add_format(command, options.format);
    add_weights(command, options.weights);
    add_data_settings(command, options.overrides);
  }

  void add_export() {
    ExportOptions& options = flags_.exporting;
    CLI::App& command = add("export", "Write a trained model in another format",
                            "holdfast export out --format onnx", [this, &options] {
                              options.model_dir = *flags_.model_dir;
                              return export_command(options, output_);
                            });
    add_directory(command);
    command.add_option("--format", options.format, "The default is the only one so far")
        ->type_name("")
        ->check(CLI::IsMember({"onnx"}));
    add_weights(command, options.weights);
    CLI::Option* file =
        command.add_option("--output", options.output, "By default DIR/onnx/model.onnx")
            ->type_name("FILE");
    // So that a part of the model does not take the place of the whole.
    add_layers(command, options.layers)->needs(file);
  }

  void add_serve() {
    ServeOptions& options = flags_.serve;
    CLI::App& command = add("serve", "Answer requests for predictions over HTTP",
                            "holdfast serve out --port 8501", [this, &options] {
                              options.model_dir = flags_.model_dir;
                              return serve_command(options);
                            });
    const auto up_to = [](std::uint32_t most) { return CLI::Range(1U, most).description(""); };
    command.add_option("DIR", flags_.model_dir, "The model directory")->type_name("");
    add_weights(command, options.weights);
    add_layers(command, options.layers);
    command.add_flag("--follow", options.follow, "Take up each new checkpoint or export");
    command.add_option("--port", options.port, "By default 8080; 0 takes a free one")
        ->type_name("N");
    command.add_option("--host", options.host, "The address to listen at; by default loopback")
        ->type_name("ADDRESS");
    command.add_option("--name", options.name, "The model's name in TensorFlow Serving's routes")
        ->type_name("NAME");
    command.add_option("--threads", options.threads, "Predictions at once; by default one a core")
        ->type_name("N")
        ->check(up_to(kMostReplicas));
    command.add_option("--max-connections", options.max_connections, "By default 256")
        ->type_name("N")
        ->check(up_to(kMostReplicas));
    command.add_option("--max-request-mb", options.max_request_mb, "By default 16")
        ->type_name("N")
        ->check(up_to(2047));
  }

  void add_chaos() {
    ChaosFlags& chaos = flags_.chaos;
    CLI::App& command =
        add("chaos", "Disturb a run, and compare it with a calm one",
            "holdfast chaos job.toml --model-dir trial --roles worker,ps --count 10\n"
            "         holdfast chaos --model-dir trial -- python train.py --model-dir trial",
            [this, &chaos] {
              return chaos_command({.train = flags_.train_options(),
                                    .script = chaos.script,
                                    .fault_options = chaos.chosen_faults(),
                                    .hosts = chaos.hosts,
                                    .under_mpirun = chaos.under_mpirun,
                                    .as_json = flags_.as_json},
                                   output_);
            });
    command
        .add_option("JOB", flags_.job_file,
                    "The job file; or after --, a command that trains in DIR")
        ->type_name("");
    command
        .add_option("--model-dir", flags_.model_dir, "The runs go to DIR/calm and DIR/disturbed")
        ->type_name("DIR")
        ->required();
    add_overrides(command);
    add_cluster(command);
    command.add_option("--hosts", chaos.hosts, "Run as so many hosts, and take out whole ones too")
        ->type_name("N")
        ->check(CLI::Range(2U, kMostChaosHosts).description(""));
    command.add_flag("--mpirun", chaos.under_mpirun, "Run under mpirun, a rank for each worker");
    const auto add_list = [&](const char* flag, std::vector<std::string>& chosen,
                              const std::vector<std::string>& all, const char* purpose) {
      command.add_option(flag, chosen, purpose)
          ->type_name("LIST")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->check(CLI::IsMember(all));
    };
    add_list("--roles", chaos.roles, {"worker", "ps", "master", "evaluator"},
             "Whom to disturb; by default all but the evaluator");
    add_list("--faults", chaos.faults, chaos.faults, "How; by default in all of these ways");
    command.add_option("--seed", chaos.fault_options.seed, "Chooses the faults; by default 1")
        ->type_name("N");
    command
        .add_option("--count", chaos.fault_options.count,
                    fmt::format("How many faults; by default {}", FaultOptions::kDefaultCount))
        ->type_name("N")
        ->check(CLI::Range(1U, kMostFaults).description(""));
    command
        .add_option("--every", chaos.every_seconds, "A fault this often, until the end or --count")
        ->type_name("SECONDS");
    command.add_flag("--json", flags_.as_json, "Print JSON, and progress on standard error");
  }

  std::string explain(const CLI::ParseError& error, std::span<const char* const> words) const {
    if (app_.get_subcommands().empty()) {
      if (words.size() < 2) return "name a command; `holdfast --help` lists them";
      std::vector<std::string> names;
      for (const auto& [name, action] : actions_) {
        if (name != "replica" && name != kGpuTrialCommand) names.push_back(name);
      }
      const std::string word = app_.remaining().empty() ? words[1] : app_.remaining().front();
      return fmt::format("there is no command \"{}\"; the nearest is {}", word,
                         nearest(word, names).value_or(""));
    }
    const CLI::App& command = *app_.get_subcommands().front();
    return fmt::format("{}; see `holdfast {} --help`",
                       unknown_option(command).value_or(error.what()), command.get_name());
  }

  CLI::App app_{
      "Holdfast trains a model on many processes, and keeps its result when any of them "
      "dies.",
      "holdfast"};
  Flags flags_;
  CommandOutput output_;
  std::map<std::string, std::function<int()>> actions_;
};

}  // namespace

int run_command_line(int argc, const char* const* argv) {
  try {
    return CommandLine().run(argc, argv);
  } catch (const InputError& error) {
    StandardConsole(false).fail(error.what());
    note_refusal();
    return kBadInput;
  } catch (const Outage& outage) {
    StandardConsole(false).fail(outage.what());
    return kStopped;
  } catch (const std::exception&) {
    StandardConsole(false).fail(message_of(std::current_exception()));
    return kFailed;
  }
}

}  // namespace holdfast
