#include "data/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "data/holdout.h"
#include "data/idx_dataset.h"
#include "data/label_map.h"
#include "data/learning.h"
#include "data/parallel.h"
#include "data/patterns.h"
#include "data/sample_check.h"
#include "data/series_dataset.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kBlockBytes = 256 << 10;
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
      if (!splits.empty()) attempt([&] { learn_label_map(files_, feature); });
    }
    const std::vector<std::pair<Split, Listing>> firsts = find_first_files(splits);
    if (problems_.size() > before) {
      // Say it at once, with no more than a glance at what is there.
      for (const auto& [split, listing] : firsts) attempt([&] { glance(split, listing); });
    } else {
      for (const Split split : splits) attempt([&] { survey(split); });
    }
    if (!problems_.empty()) throw InputError(as_one(problems_));
    return std::move(survey_);
  }

 private:
  template <class Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      append(problems_, {error.what()});
    }
  }

  /// A class with a count may turn out to have names, unless its file is IDX.
  bool needs_training_data() const {
    return !job_.data.train.empty() &&
           (is_held_out(job_.data) ||
            (has_more_to_learn(job_) && !suits_idx_dataset(files_, job_, Split::eval)));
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
        Matches matches = find_files(files_, key_of(job_.data, split), source(split), 3);
        append(problems_, matches.problems);
        if (matches.problems.empty()) firsts.emplace_back(split, Listing{std::move(matches.files)});
      });
    }
    return firsts;
  }

  void glance(Split split, const Listing& listing) {
    if (suits_idx_dataset(files_, job_, split)) return;
    const RecordSource records(files_, job_, split, listing);
    Verdicts verdicts;
    check_keys(Sample(records, RandomKey(0)), job_, verdicts);
    append(problems_, verdicts.problems);
  }

  void survey(Split split) {
    std::uint64_t& examples =
        split == Split::train ? survey_.train_examples : survey_.eval_examples;
    if (suits_idx_dataset(files_, job_, split)) {
      IdxSurvey found = survey_idx(files_, job_, split);
      examples = found.examples;
      append(survey_.warnings, found.warnings);
      if (split == Split::train) survey_.train_files = std::move(found.stamps);
      return;
    }

    const std::string key = key_of(job_.data, split);
    if (split == Split::train) is_learnt_ = !has_more_to_learn(job_);
    const Listing listing =
        source(split).listing ? decode_listing(*source(split).listing) : list(split);
    const Verdicts verdicts =
        job_.data.window ? check_series(split, listing) : check_sample(split, listing);
    append(problems_, verdicts.problems);
    append(survey_.warnings, verdicts.warnings);
    examples = verdicts.examples;

    if (split == Split::eval && is_held_out(job_.data)) return;
    survey_.notes.push_back(
        fmt::format("{}: {}, {:.1f} MB, {}", key, counted(listing.files.size(), "file"),
                    static_cast<double>(listing.bytes()) / 1e6, verdicts.format));
    if (split == Split::train) {
      survey_.train_files = {{.key = key,
                              .path = listing.files.front().path,
                              .bytes = listing.bytes(),
                              .digest = listing.digest()}};
    }
  }

  Verdicts check_sample(Split split, const Listing& listing) {
    const RecordSource records(files_, job_, split, listing);
    const Sample sample(records, RandomKey(job_.seed).with("sample"));
    Verdicts verdicts;
    check_keys(sample, job_, verdicts);
    if (split == Split::train && verdicts.problems.empty() && !is_learnt_) {
      learn(sample, job_);
      is_learnt_ = true;
    }
    if (verdicts.problems.empty() && is_learnt_) check_records(sample, job_, split, verdicts);
    return verdicts;
  }

  Verdicts check_series(Split split, const Listing& listing) {
    if (split == Split::eval && !is_learnt_) return {};
    Verdicts verdicts = survey_series(files_, job_, split, listing);
    is_learnt_ = true;
    return verdicts;
  }

  Listing list(Split split) {
    const std::string key = key_of(job_.data, split);
    Matches matches = find_files(files_, key, source(split));
    if (!matches.problems.empty()) throw InputError(as_one(matches.problems));
    if (!matches.strays.empty()) {
      survey_.notes.push_back(fmt::format("{}: passed over {}, such as {}", key,
                                          counted(matches.strays.size(), "empty or stray file"),
                                          matches.strays.front()));
    }
    if (matches.repeats > 0) {
      survey_.warnings.push_back(fmt::format("{} names {} more than once; each is read once", key,
                                             counted(matches.repeats, "file")));
    }

    Listing listing{.files = std::move(matches.files)};
    const bool is_streamed = !job_.data.window;
    if (is_streamed && job_.data.split_files && can_be_cut(key, listing)) {
      listing.block_bytes = kBlockBytes;
    }
    if (split == Split::train) digest_files(files_, key, listing);
    if (is_streamed && is_held_out(job_.data) && job_.data.holdout->by == Holdout::By::last) {
      place_holdout(files_, job_, listing);
    }
    source(split).listing = std::make_shared<const std::string>(encode(listing));
    return listing;
  }

  /// Judges by a few of the files that are longer than a block.
  bool can_be_cut(const std::string& key, const Listing& listing) const {
    constexpr std::size_t kFiles = 16;
    std::vector<const ListedFile*> large;
    for (const ListedFile& file : listing.files) {
      if (file.bytes > kBlockBytes || listing.files.size() <= kFiles) large.push_back(&file);
    }
    const std::size_t count = std::min(large.size(), kFiles);
    std::atomic<bool> can = true;
    for_each_index(count, readers_for(listing.files.front().path), [&](std::size_t i) {
      const OpenFile open(files_, key, large[i * large.size() / count]->path, job_.data);
      if (!open.records->why_unsplittable().empty() || open.records->count() == 1) can = false;
    });
    return can;
  }

  Job& job_;
  const WatchedFiles& files_;
  std::vector<std::string> problems_;
  DataSurvey survey_;
  /// Whether records can be judged: not while the features lack what should have been learnt.
  bool is_learnt_ = true;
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
  const std::jthread herald([&](const std::stop_token& stop) {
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
