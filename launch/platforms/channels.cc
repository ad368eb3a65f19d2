#include "launch/platforms/channels.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "core/job/json_text.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 2> kForTraining{"train", "training"};
constexpr std::array<std::string_view, 3> kForEvaluation{"eval", "validation", "test"};
/// SageMaker's SDK adds the last two by itself.
constexpr std::array<std::string_view, 3> kWithoutData{"job", "code", "sm_drivers"};

fs::file_type type_of(const fs::path& path) {
  std::error_code absent;
  return fs::status(path, absent).type();
}

std::optional<fs::path> first_channel(const fs::path& channels,
                                      std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    if (type_of(channels / name) == fs::file_type::directory) return channels / name;
  }
  return std::nullopt;
}

bool lies_in_a_channel(const fs::path& path, const fs::path& channels) {
  const fs::path way = path.lexically_relative(channels);
  if (way.empty() || *way.begin() == "..") return false;
  // Every plain name in the job file leads into the channel of that file.
  if (*way.begin() == "job") return type_of(path) != fs::file_type::not_found;
  return type_of(channels / *way.begin()) == fs::file_type::directory;
}

/// The file of the same name in `channel`, or the same array of such an archive.
std::optional<fs::path> namesake(const fs::path& path, const fs::path& channel) {
  const std::string name = path.filename();
  const bool is_there =
      type_of(channel / name) == fs::file_type::regular ||
      type_of(channel / name.substr(0, name.rfind(':'))) == fs::file_type::regular;
  return is_there ? std::optional(channel / name) : std::nullopt;
}

fs::path moved(const fs::path& path, const fs::path& channel) {
  if (const std::optional<fs::path> file = namesake(path, channel)) return *file;
  if (path.filename().string().find('@') != std::string::npos) return channel / path.filename();
  fs::path kept = channel;
  bool is_pattern = false;
  for (const fs::path& part : path) {
    is_pattern |= part.string().find_first_of("*?[") != std::string::npos;
    if (is_pattern) kept /= part;
  }
  return kept;
}

/// One of `data.train` and `data.eval`, as the job file has it.
class WrittenSource {
 public:
  WrittenSource(const Value& job_file, std::string_view name) : key_(fmt::format("data.{}", name)) {
    const Value* data = job_file.find("data");
    const Value* source = data != nullptr ? data->find(name) : nullptr;
    if (source == nullptr) return;
    if (source->type == Value::Type::text) add("", *source);
    for (const Value& item : source->items) add(item.key, item);
  }

  template <class Holds>
  bool has_only(const Holds& holds) const {
    return !paths_.empty() &&
           std::ranges::all_of(paths_, [&](const Entry& entry) { return holds(entry.path); });
  }

  std::string setting_for(const fs::path& channel) const {
    std::vector<std::string> items;
    items.reserve(paths_.size());
    for (const auto& [feature, path] : paths_) {
      // A feature cannot be read from a whole folder, so its file is missed by name.
      items.push_back(feature.empty() ? json_string(moved(path, channel))
                                      : feature + "=" + json_string(channel / path.filename()));
    }
    if (items.empty()) items.push_back(json_string(channel));
    const bool is_by_feature = !paths_.empty() && !paths_.front().feature.empty();
    return is_by_feature ? fmt::format("{}={{{}}}", key_, fmt::join(items, ", "))
                         : fmt::format("{}=[{}]", key_, fmt::join(items, ", "));
  }

 private:
  struct Entry {
    /// Empty unless there is a file for each feature.
    std::string feature;
    fs::path path;
  };

  void add(const std::string& feature, const Value& value) {
    std::string path;
    form::Path::read(value, path);
    paths_.push_back({.feature = feature, .path = path});
  }

  std::string key_;
  std::vector<Entry> paths_;
};

/// Whether `channel` has the files of both sources, under different names.
bool holds_both(const fs::path& channel, const WrittenSource& train, const WrittenSource& eval) {
  return train.has_only([&](const fs::path& trained_on) {
    return namesake(trained_on, channel) && eval.has_only([&](const fs::path& path) {
      return namesake(path, channel) && path.filename() != trained_on.filename();
    });
  });
}

}  // namespace

std::vector<std::string> channel_settings(const Value& job_file, const fs::path& channels) {
  const WrittenSource train(job_file, "train");
  const WrittenSource eval(job_file, "eval");
  const auto for_training = first_channel(channels, kForTraining);
  auto for_evaluation = first_channel(channels, kForEvaluation);
  if (!for_evaluation && for_training && holds_both(*for_training, train, eval)) {
    for_evaluation = for_training;
  }

  // A job has `data.holdout` or `data.eval`, never both.
  if (const Value* data = job_file.find("data");
      data != nullptr && data->find("holdout") != nullptr) {
    for_evaluation.reset();
  }

  const auto is_in_place = [&](const fs::path& path) { return lies_in_a_channel(path, channels); };
  std::vector<std::string> settings;
  if (for_training && !train.has_only(is_in_place)) {
    settings.push_back(train.setting_for(*for_training));
  }
  if (for_evaluation && !eval.has_only(is_in_place)) {
    settings.push_back(eval.setting_for(*for_evaluation));
  }
  return settings;
}

bool is_known_channel(std::string_view name) {
  return std::ranges::count(kForTraining, name) + std::ranges::count(kForEvaluation, name) +
             std::ranges::count(kWithoutData, name) >
         0;
}

bool leads_into(const Value& document, const fs::path& channel) {
  const fs::path way =
      fs::path(document.text).lexically_normal().lexically_relative(channel.parent_path());
  if (!way.empty() && ::fnmatch(way.begin()->c_str(), channel.filename().c_str(), 0) == 0)
    return true;
  return std::ranges::any_of(document.items,
                             [&](const Value& item) { return leads_into(item, channel); });
}

}  // namespace holdfast
