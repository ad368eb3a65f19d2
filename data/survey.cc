#include "data/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <thread>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"
#include "data/blocks.h"
#include "data/checks/date_orders.h"
#include "data/checks/decimals.h"
#include "data/checks/leaks.h"
#include "data/checks/sample_check.h"
#include "data/features/label_map.h"
#include "data/features/learning.h"
#include "data/formats/row_reader.h"
#include "data/holdout.h"
#include "data/lanes/indexed_dataset.h"
#include "data/limits.h"
#include "data/parallel.h"
#include "data/patterns.h"
#include "data/series/series_dataset.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

bool is_class_or_scalar(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  if (number == nullptr) return std::holds_alternative<ClassFeature>(feature.kind);
  return !number->is_sequence() &&
         std::ranges::all_of(number->shape, [](std::int64_t extent) { return extent == 1; });
}

constexpr Duration kLineEvery = std::chrono::seconds(4);

std::string as_one(const std::vector<std::string>& problems) {
  constexpr std::size_t kShown = 12;
  if (problems.size() == 1) return problems.front();
  std::string text = counted(problems.size(), "problem") + ":";
  for (std::size_t i = 0; i < std::min(problems.size(), kShown); ++i) {
    text += fmt::format(" [{}] {}", i + 1, problems[i]);
  }
  return problems.size() > kShown ? text + " ..." : text;
}

void append(std::vector<std::string>& to, const std::vector<std::string>& more) {
  for (const std::string& line : more) {
    if (std::ranges::find(to, line) == to.end()) to.push_back(line);
  }
}

class Surveyor {
 public:
  Surveyor(Job& job, const WatchedFiles& files, std::vector<std::string> problems)
      : job_(job), files_(files), problems_(std::move(problems)) {}

  DataSurvey run(std::span<const Split> wanted) && {
    const auto wants = [&](Split split) { return std::ranges::count(wanted, split) > 0; };
    std::vector<Split> splits;
    const bool evaluates = wants(Split::eval) && job_.data.has_eval();
    if (wants(Split::train) || (evaluates && needs_training_data())) splits.push_back(Split::train);
    if (evaluates) splits.push_back(Split::eval);

    const std::size_t before = problems_.size();
    for (FeatureSpec& feature : job_.features) {
      if (!splits.empty())
        attempt([&] { learn_label_map(files_, job_.data.table.encoding, feature); });
    }
    const std::vector<std::pair<Split, Listing>> firsts = find_first_files(splits);
    if (problems_.size() > before) {
      // Report the missing files at once, and check only the keys of those that are there.
      for (const auto& [split, listing] : firsts)
        attempt([&] { check_first_files(split, listing); });
    } else {
      for (const Split split : splits) {
        // The same files would have the same problems.
        const bool is_repeat = split == Split::eval && problems_.size() > before &&
                               (is_held_out(job_.data) || job_.data.eval == job_.data.train);
        if (!is_repeat) attempt([&] { survey_cut_or_whole(split); });
      }
    }
    if (problems_.empty() && !job_.data.allow_leaks) attempt([&] { refuse_leaks(); });
    if (problems_.empty() && job_.first_format == 1) warn_of_leaks();
    if (problems_.size() == 1 && is_empty_) throw NoExample(problems_.front());
    if (!problems_.empty()) throw InputError(as_one(problems_));
    if (survey_.train_examples > 0) survey_.likely_train_examples = survey_.train_examples;
    return std::move(survey_);
  }

 private:
  template <class Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      pass_on_outage(error);
      append(problems_, {error.what()});
    }
  }

  bool is_fair() const { return job_.data.sampling == Sampling::fair; }

  void refuse_leaks() {
    const auto train = listed_.find(Split::train);
    if (train == listed_.end()) return;
    refuse_target_among_inputs(files_, job_, train->second);
    if (is_held_out_by(Holdout::By::place) && job_.data.train.by_feature.empty()) {
      refuse_repeated_files(files_, job_.data, train->second);
    }
    const auto eval = listed_.find(Split::eval);
    if (eval != listed_.end() && refuse_shared_files(files_, job_, train->second, eval->second)) {
      const bool is_copy = job_.data.eval != job_.data.train;
      (is_copy ? survey_.warnings : survey_.notes)
          .push_back(
              fmt::format("data.eval is {}data.train, so the scores are of the training rows",
                          is_copy ? "a copy of " : ""));
    }
  }

  /// A job of format 1 must resume as it is.
  void warn_of_leaks() {
    try {
      if (job_.data.allow_leaks) refuse_leaks();
    } catch (const InputError& leak) {
      survey_.warnings.push_back(fmt::format("a new job would be refused, since {}", leak.what()));
    }
  }

  bool is_held_out_by(Holdout::By by) const {
    return is_held_out(job_.data) && job_.data.holdout->by == by;
  }

  /// A class with a count may turn out to have names, unless its records are indexed.
  bool needs_training_data() const {
    // A followed job learns from its first segment alone, which may be long gone.
    return !job_.data.train.empty() && !job_.data.follow &&
           (is_held_out(job_.data) ||
            (has_more_to_learn(job_) && !can_be_indexed(files_, job_, Split::eval)));
  }

  Source& source(Split split) {
    return split == Split::train || is_held_out(job_.data) ? job_.data.train : job_.data.eval;
  }

  /// Of each source that has a file for every pattern.
  std::vector<std::pair<Split, Listing>> find_first_files(std::span<const Split> splits) {
    std::vector<std::pair<Split, Listing>> firsts;
    for (const Split split : splits) {
      if (source(split).listing) continue;
      attempt([&] {
        Matches matches = find_files(files_, key_of(job_.data, split), source(split), job_.data, 3);
        append(problems_, matches.problems);
        if (matches.problems.empty()) firsts.emplace_back(split, Listing{std::move(matches.files)});
      });
    }
    return firsts;
  }

  void check_first_files(Split split, const Listing& listing) {
    const RecordSource records(files_, job_, split, listing);
    Verdicts verdicts;
    check_keys(Sample(records, RandomKey(0)), job_, split, verdicts);
    append(problems_, verdicts.problems);
  }

  /// Only reading a table shows that a long cell in it hides the edges of blocks.
  void survey_cut_or_whole(Split split) {
    const Source before = source(split);
    try {
      survey(split);
    } catch (const UncuttableError&) {
      if (before.listing) throw;
      source(split) = before;
      uncuttable_ = split;
      survey(split);
    }
  }

  void survey(Split split) {
    std::uint64_t& examples =
        split == Split::train ? survey_.train_examples : survey_.eval_examples;
    const std::string key = key_of(job_.data, split);
    const Listing listing =
        source(split).listing ? decode_listing(*source(split).listing) : list(split);
    if (split == Split::train) is_learnt_ = listing.is_indexed || !has_more_to_learn(job_);
    const Verdicts verdicts =
        job_.data.window ? check_series(split, listing) : check_sample(split, listing);
    append(problems_, verdicts.problems);
    append(survey_.warnings, verdicts.skips);
    append(survey_.warnings, verdicts.warnings);
    examples = verdicts.examples;
    is_empty_ |= split == Split::train && verdicts.is_empty;
    (split == Split::train ? survey_.train_rows : survey_.eval_rows) = verdicts.rows;

    if (split == Split::eval && is_held_out(job_.data)) return;
    survey_.notes.push_back(
        fmt::format("{}: {}, {:.1f} MB, {}", key, counted(listing.files.size(), "file"),
                    static_cast<double>(listing.bytes()) / 1e6, verdicts.format));
    if (split == Split::train) {
      survey_.likely_train_examples = verdicts.likely_examples;
      survey_.train_files = stamps_of(key, listing);
    }
  }

  /// One for the source, or for each file of an indexed one: that is how checkpoints have them.
  std::vector<FileStamp> stamps_of(const std::string& key, const Listing& listing) const {
    if (!listing.is_indexed) {
      return {{.key = key,
               .path = listing.files.front().path,
               .bytes = listing.bytes(),
               .digest = listing.digest()}};
    }
    const std::uint64_t most_whole = is_fair() ? kMostDigestedBytes : kQuicklyDigestedBytes;
    std::vector<FileStamp> stamps;
    for (std::size_t i = 0; i < listing.files.size(); ++i) {
      const DataFile file(files_, key_of_file(job_, Split::train, i), listing.files[i].path);
      stamps.push_back({.key = file.key(),
                        .path = file.path(),
                        .bytes = file.size(),
                        .digest = digest_in_blocks(file, file.size() <= most_whole)});
    }
    return stamps;
  }

  Verdicts check_sample(Split split, const Listing& listing) {
    const RecordSource records(files_, job_, split, listing);
    const RandomKey key = RandomKey(job_.seed).with("sample");
    const Sample sample(records, key, is_fair() ? kMostCheckedBytes : 0);
    Verdicts verdicts;
    check_keys(sample, job_, split, verdicts);
    if (split == Split::train && verdicts.problems.empty() && !is_learnt_) {
      try {
        learn(files_, listing, key, job_);
        is_learnt_ = true;
      } catch (const InputError&) {
        // A class has no names if no row can be read, and it is not to blame for that.
        Job featureless = job_;
        featureless.features.clear();
        check_records(sample, featureless, split, verdicts);
        if (verdicts.problems.empty()) throw;
      }
    }
    if (!verdicts.problems.empty() || !is_learnt_) return verdicts;
    if (job_.data.train.empty()) settle_date_orders(sample, job_);
    check_records(sample, job_, split, verdicts);
    if (listing.is_indexed && !verdicts.is_whole && verdicts.problems.empty()) {
      check_label_files(split, listing, verdicts);
    }
    return verdicts;
  }

  /// The sample of an indexed listing is only its beginning. Files of one class or one number a
  /// record are small, so by themselves they can be checked much further.
  void check_label_files(Split split, const Listing& listing, Verdicts& verdicts) const {
    Job job = job_;
    job.features.clear();
    Listing labels{.is_indexed = true};
    for (std::size_t i = 0; i < job_.features.size(); ++i) {
      if (!is_class_or_scalar(job_.features[i])) continue;
      job.features.push_back(job_.features[i]);
      labels.files.push_back(listing.files[i]);
    }
    if (labels.files.empty()) return;
    const RecordSource records(files_, job, split, std::move(labels));
    Verdicts found;
    check_records(Sample(records, RandomKey(0), kMostCheckedBytes), job, split, found);
    append(verdicts.problems, found.problems);
    if (found.examples >= verdicts.examples) return;
    verdicts.examples = found.examples;
    verdicts.skips = std::move(found.skips);
  }

  Verdicts check_series(Split split, const Listing& listing) {
    if (split == Split::eval && !is_learnt_) return {};
    Verdicts verdicts = survey_series(files_, job_, split, listing);
    is_learnt_ = true;
    return verdicts;
  }

  Listing list(Split split) {
    const std::string key = key_of(job_.data, split);
    Matches matches = find_files(files_, key, source(split), job_.data);
    if (!matches.problems.empty()) throw InputError(as_one(matches.problems));
    if (!matches.strays.empty()) {
      survey_.notes.push_back(fmt::format("{}: passed over {}, such as {}", key,
                                          counted(matches.strays.size(), "empty or stray file"),
                                          matches.strays.front()));
    }
    append(survey_.warnings, matches.warnings);
    if (matches.repeats > 0) {
      survey_.warnings.push_back(fmt::format("{} names {} more than once; each is read once", key,
                                             counted(matches.repeats, "file")));
    }

    Listing listing{.files = std::move(matches.files)};
    listing.is_indexed = can_be_indexed(files_, job_, split);
    const bool is_streamed = !job_.data.window && !listing.is_indexed;
    if (is_streamed && job_.data.split_files) {
      const BlockChoice blocks =
          uncuttable_ != split
              ? choose_blocks(files_, job_, split, listing)
              : BlockChoice{.why_uncut = key +
                                         " can only be read from its start, because it has a long "
                                         "cell whose lines look like rows"};
      listing.block_bytes = blocks.bytes;
      if (blocks.bytes == 0) require_fair_order(split, listing, blocks.why_uncut);
    }
    if (split == Split::train || is_held_out(job_.data)) learn_decimals(files_, listing, job_);
    std::optional<Listing> last;
    if (const auto text = std::exchange(source(split).last_listing, nullptr)) {
      last = decode_listing(*text);
    }
    if (split == Split::train) digest(last, listing);
    if (is_streamed && is_held_out_by(Holdout::By::last)) place_holdout(files_, job_, listing);
    if (is_held_out_by(Holdout::By::place)) {
      name_files(matches.name_hashes, last, listing);
      number_records(files_, job_, listing);
    }
    source(split).listing = std::make_shared<const std::string>(encode(listing));
    return listed_[split] = std::move(listing);
  }

  /// Data that has moved to or from a bucket is digested as it was before.
  void digest(const std::optional<Listing>& last, Listing& listing) const {
    if (listing.bytes() > kQuicklyDigestedBytes && is_fair()) {
      if (!is_url(listing.files.front().path)) listing.digested_bytes = kMostDigestedBytes;
      if (last && last->bytes() == listing.bytes()) listing.digested_bytes = last->digested_bytes;
    }
    digest_files(files_, "data.train", listing);
  }

  /// Files that have only been renamed keep their holdout.
  static void name_files(std::span<const std::uint64_t> name_hashes,
                         const std::optional<Listing>& last, Listing& listing) {
    const auto is_same = [](const ListedFile& before, const ListedFile& now) {
      return before.name_hash != 0 && before.bytes == now.bytes && before.digest == now.digest;
    };
    const bool are_same = last && std::ranges::equal(last->files, listing.files, is_same);
    for (std::size_t i = 0; i < listing.files.size(); ++i) {
      listing.files[i].name_hash = are_same ? last->files[i].name_hash : name_hashes[i];
    }
  }

  /// Files that cannot be cut are mixed by reading them in passes, or many of them side by side.
  void require_fair_order(Split split, const Listing& listing, const std::string& why) const {
    constexpr std::uint64_t kFewestFiles = 8;
    const bool needs_mixing = split == Split::train
                                  ? is_fair()
                                  : !job_.data.train.empty() && samples_evaluation(job_, kAnyCount);
    const std::uint64_t largest =
        std::ranges::max_element(listing.files, {}, &ListedFile::bytes)->bytes;
    const bool are_many =
        source_of(job_.data, split).by_feature.empty() && largest * kFewestFiles <= listing.bytes();
    if (!needs_mixing || listing.bytes() <= kMostRereadBytes || are_many) return;
    throw InputError(fmt::format(
        R"({}. At {} that is too much to shuffle or sample fairly: unpack it, or split it into many )"
        R"(files. If its rows are in random order already, set data.sampling = "quick")",
        why, in_bytes(listing.bytes())));
  }

  Job& job_;
  const WatchedFiles& files_;
  std::vector<std::string> problems_;
  DataSurvey survey_;
  /// What this survey has listed. A listing that came with the job has been checked before.
  std::map<Split, Listing> listed_;
  /// The split whose files have turned out not to be cuttable.
  std::optional<Split> uncuttable_;
  /// Whether records can be judged: not while the features lack what should have been learnt.
  bool is_learnt_ = true;
  /// The training data has no example.
  bool is_empty_ = false;
};

[[noreturn]] void refuse_other_data(const std::string& change) {
  throw InputError(printable(fmt::format(
      "cannot resume with other data: {}. Restore the data, or use a new model directory",
      change)));
}

}  // namespace

DataSurvey survey_data(Job& job, std::span<const Split> splits, const Log& progress,
                       std::vector<std::string> problems) {
  const WatchedFiles files;
  const std::jthread reporter([&](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    for (Duration waited = kLineEvery; progress; waited += kLineEvery) {
      if (stopped.wait_for(lock, stop, kLineEvery, [&] { return stop.stop_requested(); })) return;
      const std::string file = files.oldest();
      progress(fmt::format("still checking the data after {}{}", to_string(waited),
                           file.empty() ? "" : "; reading " + file));
    }
  });
  return Surveyor(job, files, std::move(problems)).run(splits);
}

void require_same_data(const std::vector<FileStamp>& saved, const std::vector<FileStamp>& found) {
  const auto refuse = [](const FileStamp& stamp, const std::string& change) {
    refuse_other_data(stamp.key + " " + change);
  };
  const auto shown = [](const FileStamp& stamp) {
    return fmt::format("{} ({}, digest {:016x})", stamp.path, counted(stamp.bytes, "byte"),
                       stamp.digest);
  };
  for (const FileStamp& before : saved) {
    const auto now = std::ranges::find(found, before.key, &FileStamp::key);
    if (now == found.end()) {
      refuse(before, fmt::format("was {} and is now not set", shown(before)));
    } else if (now->bytes != before.bytes || now->digest != before.digest) {
      refuse(before, fmt::format("was {} and is now {}", shown(before), shown(*now)));
    }
  }
  for (const FileStamp& now : found) {
    if (std::ranges::find(saved, now.key, &FileStamp::key) == saved.end()) {
      refuse(now, "was not set and is now " + shown(now));
    }
  }
}

void require_same_files(const Source& saved, const Source& found) {
  if (!saved.listing || !found.listing || *saved.listing == *found.listing) return;
  const Listing before = decode_listing(*saved.listing);
  const Listing now = decode_listing(*found.listing);
  if (before.digest() == now.digest()) return;
  const std::string changes = describe_changes(before, now);
  if (!changes.empty()) refuse_other_data("in data.train, " + changes);
}

}  // namespace holdfast
