#include "checkpoint/manifest.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "checkpoint/description_json.h"
#include "core/base/error_kind.h"
#include "core/base/hash.h"
#include "core/job/job_file.h"

namespace holdfast {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileStamp, key, path, bytes, digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cursor, epoch, window, taken, dry)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, epoch, examples, batch_size, cursors, loss,
                                   weight, skipped, damaged_in_epoch, counters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FloatRange, offset, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IdRange, first, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowFile, name, table, range, stride, since, ids, bytes, pages,
                                   digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowFileSet, step, files)

// NOLINTBEGIN(misc-use-internal-linkage): the JSON library finds them by their arguments.
void to_json(Json& json, const ShardFile& shard) {
  json = {{"name", shard.name}, {"range", shard.range}, {"digests", shard.digests}};
  if (shard.state_floats > 0) json["state_floats"] = shard.state_floats;
}

void from_json(const Json& json, ShardFile& shard) {
  shard = {json.at("name"), json.at("range"), json.at("digests"),
           json.value("state_floats", std::uint64_t{0})};
}
// NOLINTEND(misc-use-internal-linkage)

namespace {

std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A manifest is written again and again, so it holds a list of files only if that is short.
constexpr std::size_t kManifestListingBytes = 1 << 20;

Json recipe_fields(const Recipe& recipe, std::size_t most_listing_bytes) {
  Json json{{"format_version", kFormatVersion},
            {"job", Json::parse(to_json(recipe.job))},
            {"model", description_fields(recipe.model)},
            {"train_files", recipe.train_files}};
  if (recipe.eval_digest != 0) json["eval_digest"] = recipe.eval_digest;
  // As text, or each number would have a line of its own.
  json["train_rows"] = Json(recipe.train_rows.hashes()).dump();
  const auto add_listing = [&](const char* key, const Source& source) {
    if (source.listing && source.listing->size() <= most_listing_bytes) json[key] = *source.listing;
  };
  add_listing("train_listing", recipe.job.data.train);
  add_listing("eval_listing", recipe.job.data.eval);
  return json;
}

Recipe recipe_in(const Json& json, std::string_view origin) {
  // A recipe of format 1 names no version.
  const int format = json.value("format_version", 1);
  Recipe recipe{
      .job = stored_job_from_json(json.at("job").dump(), origin, format),
      .model = json.contains("model") ? description_in(json.at("model")) : ModelDescription(),
      .train_files = json.at("train_files"),
      .eval_digest = json.value("eval_digest", std::uint64_t{0}),
      .train_rows =
          RowSketch(Json::parse(json.value("train_rows", "[]")).get<std::vector<std::uint32_t>>())};
  const auto take_listing = [&](const char* key, Source& source) {
    if (json.contains(key)) source.listing = std::make_shared<const std::string>(json.at(key));
  };
  take_listing("train_listing", recipe.job.data.train);
  take_listing("eval_listing", recipe.job.data.eval);
  return recipe;
}

Progress progress_in(Json json) {
  // Format 1 has two counters, under their names.
  if (!json.contains("counters")) {
    json["counters"] = Counters{json.at("boxes_without_area"), json.at("images_without_boxes")};
  }
  Progress progress = json;
  progress.idle_steps = json.value("idle_steps", std::vector<Step>());
  return progress;
}

Json progress_fields(const Progress& progress) {
  Json json = progress;
  if (!progress.idle_steps.empty()) json["idle_steps"] = progress.idle_steps;
  return json;
}

std::string checksum_of(const Json& json) { return fmt::format("{:016x}", hash_text(dump(json))); }

}  // namespace

bool is_damage(const std::exception_ptr& error) { return is_error_of<DamagedCheckpoint>(error); }

std::uint64_t identity_of(const Manifest& manifest) {
  std::vector<std::uint64_t> digests{manifest.progress.step};
  for (const ShardFile& shard : manifest.shards)
    digests.insert(digests.end(), shard.digests.begin(), shard.digests.end());
  if (!manifest.rows.empty()) {
    for (const RowFile& file : manifest.rows.back().files) digests.push_back(file.digest);
  }
  // Two runs may write the same changes to rows that differ elsewhere.
  if (!manifest.ancestors.empty()) digests.push_back(manifest.ancestors.back());
  return hash_bytes(std::as_bytes(std::span(digests)));
}

std::string checkpoint_folder(Step step) {
  return fmt::format("{}/step-{}", kCheckpointsFolder, step);
}

std::string checkpoint_file(Step step, std::string_view name) {
  return fmt::format("{}/{}", checkpoint_folder(step), name);
}

std::string row_file_name(Step step, Step since, std::size_t table, std::string_view shard_name) {
  return fmt::format("step-{}-since-{}-table-{}-{}", step, since, table, shard_name);
}

std::string row_file_path(std::string_view name) { return fmt::format("{}/{}", kRowsFolder, name); }

void require_size(const Store& store, const std::string& name, std::uint64_t bytes) {
  const std::optional<std::uint64_t> size = store.size(name);
  if (!size) throw DamagedCheckpoint(fmt::format("{} is missing", store.locate(name)));
  if (*size != bytes) {
    throw DamagedCheckpoint(
        fmt::format("{} is torn: it has {} bytes instead of {}", store.locate(name), *size, bytes));
  }
}

void write_manifest(Store& store, const Manifest& manifest) {
  Json json = recipe_fields(manifest.recipe, kManifestListingBytes);
  json["progress"] = progress_fields(manifest.progress);
  json["shards"] = manifest.shards;
  if (!manifest.rows.empty()) json["rows"] = manifest.rows;
  if (!manifest.eval_history.empty()) json["grading"] = manifest.eval_history;
  if (!manifest.segments.empty()) json["segments"] = manifest.segments;
  if (!manifest.ancestors.empty()) json["ancestors"] = manifest.ancestors;
  json["checksum"] = checksum_of(json);
  store.write_text(checkpoint_file(manifest.progress.step, kManifestName), dump(json),
                   Durability::synced);
}

Manifest read_manifest(const Store& store, Step step) {
  const std::string name = checkpoint_file(step, kManifestName);
  const std::string origin = store.locate(name);
  const auto damaged = [&](std::string_view how) {
    return DamagedCheckpoint(fmt::format("{} {}", origin, how));
  };
  const std::optional<std::string> text = store.read_text(name);
  if (!text) throw damaged("is missing");
  try {
    Json json = Json::parse(*text);
    const std::string checksum = json.at("checksum");
    json.erase("checksum");
    if (checksum != checksum_of(json)) throw damaged("does not match its checksum");
    Manifest manifest{.recipe = recipe_in(json, origin),
                      .progress = progress_in(json.at("progress")),
                      .shards = json.at("shards"),
                      .rows = json.value("rows", std::vector<RowFileSet>()),
                      .eval_history = json.value("grading", std::string()),
                      .segments = json.value("segments", std::string()),
                      .ancestors = json.value("ancestors", std::vector<std::uint64_t>())};
    if (manifest.progress.step != step) throw damaged("belongs to another step");
    return manifest;
  } catch (const Json::exception&) {
    throw damaged("is torn, or is not a manifest");
  }
}

std::string to_json(const Recipe& recipe) { return dump(recipe_fields(recipe, std::string::npos)); }

Recipe recipe_from_json(std::string_view text, std::string_view origin) {
  try {
    return recipe_in(Json::parse(text), origin);
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", origin, error.what()));
  }
}

}  // namespace holdfast
