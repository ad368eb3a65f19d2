#include "data/table_logs.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/job/json_text.h"
#include "data/data_file.h"
#include "data/limits.h"
#include "data/paths.h"

namespace holdfast {
namespace {

[[noreturn]] void refuse_table(std::string_view folder, std::string_view kind) {
  throw InputError(fmt::format(
      "{} is a {}, so its files do not show which rows it has: write it out as plain Parquet",
      folder, kind));
}

/// Null if any member on the way is absent or null.
const Value* member_at(const Value& root, std::initializer_list<std::string_view> names) {
  const Value* value = &root;
  for (const std::string_view name : names) {
    value = value->find(name);
    if (value == nullptr || value->type == Value::Type::null) return nullptr;
  }
  return value;
}

/// A Delta Lake table, as its commits so far have left it.
struct DeltaState {
  /// For each file, whether a deletion vector takes rows out of it.
  std::map<std::string, bool> files;
  bool maps_columns = false;

  /// A commit has a line of JSON for each action, in no order.
  void apply(const DataFile& commit) {
    if (commit.size() > kMaxRecordBytes) commit.refuse("is too large for a commit");
    std::string text(commit.size(), '\0');
    if (!text.empty()) commit.read(0, std::as_writable_bytes(std::span(text)));
    std::map<std::string, bool> added;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (line.find_first_not_of(" \r") == std::string_view::npos) continue;
      const Value action = parse_json(line, commit.path());
      if (const Value* path = member_at(action, {"remove", "path"})) {
        files.erase(unescaped_path(path->text));
      } else if (const Value* new_path = member_at(action, {"add", "path"})) {
        added[unescaped_path(new_path->text)] =
            member_at(action, {"add", "deletionVector"}) != nullptr;
      } else if (const Value* settings = member_at(action, {"metaData", "configuration"})) {
        const Value* mode = member_at(*settings, {"delta.columnMapping.mode"});
        maps_columns = mode != nullptr && mode->text != "none";
      }
    }
    for (const auto& [path, has_deletions] : added) files[path] = has_deletions;
  }
};

}  // namespace

std::optional<TableLogs::Version> TableLogs::latest_version(const std::string& folder) const {
  if (files_.stat(folder + "/.hoodie")) refuse_table(folder, "Hudi table");
  const std::vector<FileEntry> log = files_.list(folder + "/_delta_log");
  if (log.empty()) return std::nullopt;

  DeltaState state;
  std::uint64_t commits = 0;
  for (const FileEntry& entry : log) {
    const std::string next = fmt::format("{:020}.json", commits);
    if (entry.name.size() != next.size() || !entry.name.ends_with(".json")) continue;
    if (entry.name != next) refuse_table(folder, "Delta table whose log lacks " + next);
    state.apply(DataFile(files_, "", fmt::format("{}/_delta_log/{}", folder, next)));
    ++commits;
  }
  if (commits == 0) refuse_table(folder, "Delta table whose log has no commit");
  if (state.maps_columns) refuse_table(folder, "Delta table with column mapping");
  Version version;
  for (const auto& [path, has_deletions] : state.files) {
    if (has_deletions) refuse_table(folder, "Delta table with deletion vectors");
    version.emplace(path, false);
  }
  return version;
}

bool TableLogs::is_current(const std::string& path, std::string_view root) {
  if (extension_of(path) != "parquet") return true;
  for (std::string_view folder = folder_of(path); !folder.empty(); folder = folder_of(folder)) {
    if (is_partition(folder) && folder.size() > root.size()) continue;
    auto table = tables_.find(folder);
    if (table == tables_.end()) {
      table = tables_.emplace(folder, latest_version(std::string(folder))).first;
    }
    if (std::optional<Version>& version = table->second) {
      const auto file = version->find(std::string_view(path).substr(folder.size() + 1));
      if (file != version->end()) file->second = true;
      return file != version->end();
    }
    if (!is_partition(folder) && folder.size() <= root.size()) break;
  }
  return true;
}

void TableLogs::require_all_found(std::string_view root) const {
  for (const auto& [folder, version] : tables_) {
    if (!version || folder.size() < root.size()) continue;
    for (const auto& [path, is_found] : *version) {
      if (!is_found) throw InputError(fmt::format("the Delta table {} lacks {}", folder, path));
    }
  }
}

}  // namespace holdfast
