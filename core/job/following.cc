#include "core/job/following.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/job/ranges.h"

namespace holdfast {

void describe_following(Table& table, DataSpec& data) {
  table.omit_if_default("follow", data.follow, form::Flag{});
  table.only_if(data.follow, "a job without data.follow = true",
                [&] { table.optional("settle_seconds", data.settle_seconds, kSeconds); });
}

void check_following(const Value& root, const Job& job) {
  const auto refuse_key = [&](std::string_view table, std::string_view key, std::string_view why) {
    const Value* keys = root.find(table);
    if (const Value* value = keys != nullptr ? keys->find(key) : nullptr)
      refuse(*value, std::string(why));
  };
  if (!job.data.follow) return refuse_key("train", "max_segments", "needs data.follow = true");

  if (!job.data.train.by_feature.empty()) {
    refuse_key("data", "train",
               "has a file for each feature, but data.follow needs a folder or a glob");
  }
  refuse_key("train", "epochs",
             "does not go with data.follow, which trains once on each segment; leave it out, or "
             "end the job with train.max_segments");
  refuse_key("data", "window",
             "does not go with data.follow: the windows that span two segments would be lost");
  constexpr std::string_view kScoresAnyway =
      "does not go with data.follow, which scores each segment before it trains on it; leave it "
      "out";
  refuse_key("data", "holdout", kScoresAnyway);
  for (const std::string_view key : {"every_steps", "every_epochs", "every_seconds"}) {
    refuse_key("eval", key, kScoresAnyway);
  }
}

void forget_reading_keys(Job& job) {
  if (!job.data.follow) return;
  const DataSpec usual;
  job.data.settle_seconds = usual.settle_seconds;
  job.data.table = {.columns = job.data.table.columns};
  job.data.date_order = usual.date_order;
  job.data.sampling = usual.sampling;
  job.data.split_files = usual.split_files;
  for (FeatureSpec& feature : job.features) {
    if (!feature.on_missing.is_learnt()) feature.on_missing = {};
  }
}

void require_same_patterns(const DataSpec& saved, const DataSpec& wanted) {
  if (!saved.follow) return;
  const std::vector<std::string>& before = saved.train.patterns;
  const std::vector<std::string>& now = wanted.train.patterns;
  for (std::size_t place = 0; place < before.size(); ++place) {
    const auto found = std::ranges::find(now, before[place]);
    if (found == now.end() || (place < now.size() && now[place] == before[place])) continue;
    throw InputError(
        "cannot resume with the entries of data.train in another order, since their segments would "
        "be trained on again; add new ones at the end");
  }
}

}  // namespace holdfast
