#include "core/job/job_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/blocks.h"
#include "core/job/features.h"
#include "core/job/following.h"
#include "core/job/json_text.h"
#include "core/job/migration.h"
#include "core/job/references.h"
#include "core/job/schema.h"
#include "core/job/setting.h"
#include "core/job/toml_text.h"
#include "core/job/window_schema.h"

namespace holdfast {
namespace {

Job read_job(Value root, std::span<const std::string> overrides) {
  for (const std::string& setting : overrides) {
    name_layers(root);
    apply_setting(root, setting);
  }
  name_layers(root);
  assign_paths(root);
  expand_blocks(root);
  if (const Value* format = root.find("first_format"); format != nullptr && format->number == 1) {
    write_out_format_1_init(root);
    write_out_format_1_data(root);
    write_out_format_1_model(root);
  }
  assign_paths(root);
  Job job = read_keys(root);
  if (job.provider.empty()) {
    resolve_references(root, job);
  } else if (!job.features.empty()) {
    resolve_window(root, job);
  }
  return job;
}

/// The document of `job` without what resuming may change. A new key is fixed unless it is listed.
Value fixed_part(Job job) {
  job.first_format = kFormatVersion;
  job.data.train = job.data.eval = {};
  job.data.max_bad_records = 0;
  forget_reading_keys(job);
  job.data.table.encoding.clear();
  job.data.allow_leaks = job.data.allow_absent_columns = false;
  forget_learnt(job);
  job.model.metrics.clear();
  job.model.outputs.clear();
  job.model.positive.clear();
  job.model.top_k = 0;
  job.model.loss.predict = true;
  for (LossSpec& loss : job.model.other_losses) loss.predict = true;
  job.optimizer.learning_rate = {};
  for (LayerSpec& layer : job.model.layers) {
    if (layer.optimizer) layer.optimizer->learning_rate = {};
    if (auto* detector = std::get_if<SsdSpec>(&layer.kind)) {
      detector->min_score = detector->nms_overlap = 0;
      detector->max_boxes = 0;
    }
  }
  job.provider_has_tables = false;  // The provider can name the table.
  job.init = {};
  job.train.device = {};
  job.train.precision = {};
  job.train.batch_size = job.train.slices = job.train.threads = 0;
  job.train.epochs = job.train.max_steps = job.train.max_staleness = std::nullopt;
  job.train.max_segments.reset();
  job.train.max_seconds.reset();
  job.train.on_max_seconds = {};
  job.train.strategy = {};
  job.eval = {};
  job.checkpoint = {};
  job.cluster = {.compression = job.cluster.compression};
  Value root = write_keys(job);
  assign_paths(root);
  return root;
}

/// The names of a list's tables, such as the layers; none for any other value.
std::vector<std::string> names_in(const Value& value) {
  std::vector<std::string> names;
  for (const Value& item : value.items) {
    if (value.type == Value::Type::list && item.name()) names.push_back(*item.name());
  }
  return names;
}

std::string shown(const Value* value) {
  if (value == nullptr) return "not set";
  const std::vector<std::string> names = names_in(*value);
  return names.empty() ? format_json(*value) : fmt::format("[{}]", fmt::join(names, ", "));
}

/// Either value may be absent, but not both.
void list_changes(const Value* saved, const Value* wanted, std::vector<std::string>& changes) {
  const bool both = saved != nullptr && wanted != nullptr;
  if (both && saved->type == Value::Type::table && wanted->type == Value::Type::table) {
    const std::size_t before = changes.size();
    if (saved->find("type") != nullptr) {
      list_changes(saved->find("type"), wanted->find("type"), changes);
    }
    if (changes.size() > before) return;  // Another type has other keys: they would be noise.
    for (const Value& item : saved->items) list_changes(&item, wanted->find(item.key), changes);
    for (const Value& item : wanted->items) {
      if (saved->find(item.key) == nullptr) list_changes(nullptr, &item, changes);
    }
  } else if (shown(saved) != shown(wanted)) {
    changes.push_back(fmt::format("{} was {} and is now {}",
                                  (saved != nullptr ? saved : wanted)->path, shown(saved),
                                  shown(wanted)));
  } else if (both && !names_in(*saved).empty()) {
    for (std::size_t i = 0; i < std::min(saved->items.size(), wanted->items.size()); ++i) {
      list_changes(&saved->items[i], &wanted->items[i], changes);
    }
  }
}

/// FTRL recomputes each weight in proportion to the rate, so the rate must not change.
void require_lasting_weights(const OptimizerSpec& saved, const OptimizerSpec& wanted) {
  const ScheduleSpec& before = saved.learning_rate;
  const ScheduleSpec& after = wanted.learning_rate;
  if (saved.type != OptimizerSpec::Type::ftrl ||
      (after.initial == before.initial && after.warmup_steps == before.warmup_steps)) {
    return;
  }
  throw InputError(
      "cannot resume with another learning_rate for ftrl, which would rescale all its weights. "
      "Undo "
      "it, or start a new model directory with init.from and init.restore = \"weights\"");
}

}  // namespace

Job load_job(const std::filesystem::path& file, std::span<const std::string> overrides) {
  Value root = read_toml_file(file);
  const auto names_provider = [](const std::string& setting) {
    return setting.starts_with("provider");
  };
  if (root.find("provider") != nullptr || std::ranges::any_of(overrides, names_provider)) {
    throw InputError(file.string() +
                     ": a job file describes a built-in model, and cannot set provider");
  }
  return read_job(std::move(root), overrides);
}

std::string to_json(const Job& job) { return format_json(write_keys(job)); }

Job job_from_json(std::string_view json, std::string_view origin,
                  std::span<const std::string> overrides) {
  return read_job(parse_json(json, origin), overrides);
}

std::string first_format_setting(std::uint32_t format) {
  return fmt::format("first_format={}", format);
}

Job stored_job_from_json(std::string_view json, std::string_view origin, long double format) {
  if (format != 1 && format != kFormatVersion) {
    throw InputError(fmt::format("{}: format_version is {}, and this release reads 1 to {}", origin,
                                 format, kFormatVersion));
  }
  if (format == kFormatVersion) return job_from_json(json, origin);
  return job_from_json(json, origin, std::array{first_format_setting(1)});
}

std::vector<std::string> changes_of_features(const Job& earlier, const Job& job) {
  // Weights suit an image however it is turned, and whatever shows through it.
  const auto weighed_part = [&](Job whole) {
    // Both sides have the same rules, whichever of them follows its data.
    whole.data.follow = earlier.data.follow && job.data.follow;
    for (FeatureSpec& feature : whole.features) {
      auto* image = std::get_if<ImageFeature>(&feature.kind);
      if (image == nullptr) continue;
      image->background = {};
      image->exif_orientation = true;
    }
    return fixed_part(std::move(whole));
  };
  const Value before = weighed_part(earlier);
  const Value after = weighed_part(job);
  std::vector<std::string> changes;
  list_changes(before.find("features"), after.find("features"), changes);
  return changes;
}

void require_resumable(const Job& saved, const Job& wanted) {
  const Value before = fixed_part(saved);
  const Value after = fixed_part(wanted);
  std::vector<std::string> changes;
  list_changes(&before, &after, changes);
  if (!changes.empty()) {
    throw InputError(printable(
        fmt::format("cannot resume with this change: {}. Undo it, or use a new model directory",
                    fmt::join(changes, "; "))));
  }
  require_same_patterns(saved.data, wanted.data);
  require_lasting_weights(saved.optimizer, wanted.optimizer);
  for (std::size_t i = 0; i < saved.model.layers.size(); ++i) {
    const std::optional<OptimizerSpec>& own = saved.model.layers[i].optimizer;
    if (own) require_lasting_weights(*own, wanted.model.layers[i].optimizer.value_or(*own));
  }
}

}  // namespace holdfast
