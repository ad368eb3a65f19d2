#include "data/patterns.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_set>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/storage/url.h"
#include "data/data_file.h"
#include "data/formats/image_signatures.h"
#include "data/parallel.h"
#include "data/paths.h"
#include "data/table_logs.h"

namespace holdfast {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kWildcards = "*?[";
/// Links can make a folder its own descendant.
constexpr int kMaxFolderDepth = 32;

std::uint64_t hash_partitions(const ListedFile& file) {
  std::string text;
  for (const auto& [column, value] : partitions_in_path(file)) {
    text += fmt::format("{}={}", column, value) + '\0';
  }
  return text.empty() ? 0 : hash_text(text);
}

/// Why a name is passed over. Nobody means `stray` as data.
enum class Omitted : std::uint8_t { stray, underscored, json, other_image, empty_image };

struct Stray {
  std::string path;
  Omitted why = Omitted::stray;
};

std::vector<std::string> warnings_of(const std::string& key, std::span<const Stray> strays) {
  struct Wording {
    Omitted why;
    std::string_view noun;
    std::string_view rest;
  };
  constexpr std::array<Wording, 4> kWordings{{
      {Omitted::underscored, "name",
       R"( for beginning with "_"; data.read_underscored = true reads such names)"},
      {Omitted::json, ".json file", "; if that is data, name it or let it end in .jsonl"},
      {Omitted::other_image, "image", " because data.skip_other_images is true"},
      {Omitted::empty_image, "empty image", ""},
  }};
  std::vector<std::string> warnings;
  for (const auto& [why, noun, rest] : kWordings) {
    const auto count = static_cast<std::uint64_t>(std::ranges::count(strays, why, &Stray::why));
    if (count == 0) continue;
    warnings.push_back(printable(fmt::format(
        "{}: passed over {} ({}{}){}", key, counted(count, noun), count > 1 ? "such as " : "",
        std::ranges::find(strays, why, &Stray::why)->path, rest)));
  }
  return warnings;
}

constexpr std::string_view kSparkPart = "part-";

/// Finds the files of one pattern.
class Search {
 public:
  Search(const Files& files, const DataSpec& data, std::size_t enough, std::string_view pattern)
      : files_(files),
        order_(data.file_order),
        spec_(data.folders),
        enough_(enough),
        pattern_(pattern.substr(0, std::max(without_final_slashes(pattern).size(), 1UL))),
        logs_(files) {}

  /// Adds to `strays`. Throws InputError if there is no file.
  std::vector<ListedFile> run(std::vector<Stray>& strays) && {
    const std::optional<FileEntry> entry = files_.stat(pattern_);
    if (entry && !entry->is_folder) return {{.path = pattern_, .bytes = entry->size}};
    is_folder_ = entry.has_value();
    walk();
    if (may_hide_images()) {
      // Cameras write _DSC0001.JPG, and a class may be called _background_.
      admits_underscored_images_ = true;
      walk();
      if (!is_mostly_images()) {
        admits_underscored_images_ = false;
        walk();
      }
    }
    const auto is_packed_json = [](const ListedFile& file) {
      return file.path.find(".json.", file.path.rfind('/') + 1) != kNowhere;
    };
    if ((found_.empty() || std::ranges::any_of(found_, is_packed_json)) &&
        has_stray(Omitted::json)) {
      // Spark gives JSON Lines this ending.
      const bool has_parts = std::ranges::any_of(strays_, [](const Stray& stray) {
        return stray.why == Omitted::json &&
               stray.path.substr(stray.path.rfind('/') + 1).starts_with(kSparkPart);
      });
      json_prefix_ = has_parts ? kSparkPart : "";
      walk();
    }
    if (found_.empty()) refuse_as_empty();
    if (is_folder_ && is_mostly_images()) keep_only_images();
    if (is_folder_ && found_.size() < enough_) logs_.require_all_found(pattern_);

    const bool has_json_lines = std::ranges::any_of(found_, [](const ListedFile& file) {
      return file.path.ends_with(".jsonl") || file.path.ends_with(".ndjson");
    });
    for (Stray& stray : strays_) {
      if (stray.why == Omitted::json && !has_json_lines && !json_prefix_)
        stray.why = Omitted::stray;
      strays.push_back(std::move(stray));
    }
    return std::move(found_);
  }

 private:
  void walk() {
    found_.clear();
    strays_.clear();
    if (is_folder_) {
      add_folder(pattern_, 0);
    } else if (pattern_.find_first_of(kWildcards) != kNowhere) {
      add_glob("", pattern_, 0);
    } else if (!add_shards(pattern_)) {
      throw InputError(pattern_ + " does not exist" + hint(pattern_));
    }
  }

  [[noreturn]] void refuse_as_empty() const {
    if (strays_.empty()) {
      throw InputError(pattern_ +
                       (is_folder_ ? " is an empty folder" : " matches no file" + hint(pattern_)));
    }
    throw InputError(
        fmt::format("{} has no data file, only {} such as {}{}", pattern_,
                    counted(strays_.size(), "empty or stray file"), strays_.front().path,
                    has_stray(Omitted::underscored)
                        ? R"(; to read names that begin with "_", set data.read_underscored = true)"
                        : ""));
  }

  std::string hint(std::string_view path) const {
    return "; the nearest path that exists is " + nearest_existing(files_, path);
  }

  bool has_stray(Omitted why) const { return std::ranges::count(strays_, why, &Stray::why) > 0; }

  bool is_named_image(std::string_view path) const {
    const ImageName name = image_name_of(path);
    return spec_.skip_other_images ? name == ImageName::usual : name != ImageName::none;
  }

  /// Also if nothing has been found.
  bool is_mostly_images() const {
    const auto images = std::ranges::count_if(
        found_, [&](const ListedFile& file) { return is_named_image(file.path); });
    return images * 2 >= std::ssize(found_);
  }

  bool may_hide_images() const {
    const auto images = std::ranges::count_if(strays_, [&](const Stray& stray) {
      return stray.why == Omitted::underscored && is_named_image(stray.path);
    });
    return has_stray(Omitted::underscored) && (is_mostly_images() || images > std::ssize(found_));
  }

  /// In a folder that is mostly pictures, the rest is about them. A picture's name may not say what
  /// it is, so it looks into any file that is not a usual annotation.
  void keep_only_images() {
    std::vector<std::uint8_t> are_kept(found_.size());
    for_each_index(found_.size(), readers_for(pattern_), [&](std::size_t i) {
      const std::string& path = found_[i].path;
      const std::string ending = extension_of(path);
      const bool is_unclear = !spec_.skip_other_images && ending != "txt" && ending != "xml";
      are_kept[i] = is_named_image(path) || (is_unclear && begins_like_image(path)) ? 1 : 0;
    });
    std::vector<ListedFile> kept;
    for (std::size_t i = 0; i < found_.size(); ++i) {
      if (are_kept[i] != 0) {
        kept.push_back(std::move(found_[i]));
      } else {
        const bool is_other = image_name_of(found_[i].path) != ImageName::none;
        strays_.push_back({found_[i].path, is_other ? Omitted::other_image : Omitted::stray});
      }
    }
    found_ = std::move(kept);
  }

  bool begins_like_image(const std::string& path) const {
    const DataFile file(files_, "", path);
    std::string start(std::min<std::uint64_t>(file.size(), kImageSignatureBytes), '\0');
    file.read(0, std::as_writable_bytes(std::span(start)));
    return image_format_of(start) != nullptr;
  }

  /// Nothing if the name alone is no reason to pass over it.
  std::optional<Omitted> why_hidden(const FileEntry& entry) const {
    if (spec_.partitions && entry.is_folder && is_partition(entry.name) &&
        !entry.name.starts_with('.'))
      return std::nullopt;
    if (is_marker_name(entry.name)) return Omitted::stray;
    const bool is_image = entry.is_folder || is_named_image(entry.name);
    if (spec_.read_underscored || (admits_underscored_images_ && is_image)) return std::nullopt;
    return entry.name.starts_with('_') ? std::optional(Omitted::underscored) : std::nullopt;
  }

  /// Nothing unless the file is a document.
  std::optional<Omitted> why_not_data(const FileEntry& entry) const {
    if (entry.is_folder || !is_document_name(entry.name)) return std::nullopt;
    // LICENSE_PLATE_1.jpg is none.
    if (!spec_.skip_other_images && is_named_image(entry.name)) return std::nullopt;
    if (extension_of(entry.name) != "json") return Omitted::stray;
    return json_prefix_ && entry.name.starts_with(*json_prefix_) ? std::nullopt
                                                                 : std::optional(Omitted::json);
  }

  std::vector<FileEntry> list(std::string_view folder) const {
    return in_order(files_.list(folder), order_);
  }

  void add_entry(const std::string& path, const FileEntry& entry, int depth) {
    if (entry.is_folder) return add_folder(path, depth + 1);
    const std::string_view root =
        std::string_view(path).substr(0, path.size() - path_under(pattern_, path).size() - 1);
    if (entry.size == 0) {
      if (!files_.stat(path)) throw InputError(path + " is a link to nothing");
      strays_.push_back({path, is_named_image(path) ? Omitted::empty_image : Omitted::stray});
    } else if (logs_.is_current(path, root)) {
      found_.push_back({.path = path, .bytes = entry.size});
    } else {
      strays_.push_back({path});
    }
  }

  void add_folder(const std::string& folder, int depth) {
    if (depth > kMaxFolderDepth)
      throw InputError(folder + " lies too deep: do links go in a circle?");
    for (const FileEntry& entry : list(folder)) {
      if (found_.size() >= enough_) return;
      const std::string path = folder + "/" + entry.name;
      std::optional<Omitted> why = why_hidden(entry);
      if (!why) why = why_not_data(entry);
      if (why) {
        strays_.push_back({path, *why});
      } else {
        add_entry(path, entry, depth);
      }
    }
  }

  /// `done` is empty or ends with a slash, and is taken literally.
  void add_glob(std::string done, std::string_view rest, int depth) {
    const std::size_t wildcard = rest.find_first_of(kWildcards);
    if (wildcard == kNowhere) {
      done += rest;
      if (const auto entry = files_.stat(done)) add_entry(done, *entry, depth);
      return;
    }
    const std::size_t begin = rest.rfind('/', wildcard) + 1;
    const std::size_t end = rest.find('/', wildcard);
    done += rest.substr(0, begin);
    const std::string part(rest.substr(begin, end - begin));
    const std::string_view after = end == kNowhere ? "" : rest.substr(end + 1);
    if (depth > kMaxFolderDepth)
      throw InputError(done + " lies too deep: do links go in a circle?");
    const bool is_any_depth = part == "**" && !after.empty();
    if (is_any_depth) add_glob(done, after, depth);

    for (const FileEntry& entry : list(done.size() > 1 ? done.substr(0, done.size() - 1) : done)) {
      if (found_.size() >= enough_) return;
      // A folder's own name may hold brackets.
      if (entry.name != part && ::fnmatch(part.c_str(), entry.name.c_str(), 0) != 0) continue;
      const std::string path = done + entry.name;
      const std::optional<Omitted> why = why_hidden(entry);
      const bool is_asked_for = entry.name == part || part.starts_with('.') ||
                                (why == Omitted::underscored && part.starts_with('_'));
      if (why && !is_asked_for) {
        if (after.empty() || (entry.is_folder && why != Omitted::stray)) {
          strays_.push_back({path, *why});
        }
      } else if (after.empty()) {
        add_entry(path, entry, depth);
      } else if (entry.is_folder) {
        add_glob(path + "/", is_any_depth ? rest.substr(begin) : after, depth + 1);
      }
    }
  }

  /// "name@2.gz" is name-00000-of-00002.gz and name-00001-of-00002.gz. False if it is not so spelt.
  bool add_shards(std::string_view pattern) {
    const std::size_t at = pattern.find_last_of("@/");
    if (at == kNowhere || pattern[at] != '@') return false;
    std::uint32_t count = 0;
    const auto [end, error] = std::from_chars(pattern.begin() + at + 1, pattern.end(), count);
    if (error != std::errc() || count == 0) return false;

    const std::size_t slash = pattern.rfind('/');
    const std::vector<FileEntry> entries = files_.list(pattern.substr(0, slash));
    for (std::uint32_t shard = 0; shard < count; ++shard) {
      const std::string path = fmt::format("{}-{:05}-of-{:05}{}", pattern.substr(0, at), shard,
                                           count, std::string_view(end, pattern.end()));
      const std::string name = path.substr(slash + 1);
      const auto entry = std::ranges::lower_bound(entries, name, {}, &FileEntry::name);
      if (entry == entries.end() || entry->name != name) {
        throw InputError(fmt::format("{} lacks the shard {}{}", pattern, path, hint(path)));
      }
      add_entry(path, *entry, 0);
    }
    return true;
  }

  const Files& files_;
  FileOrder order_;
  const FolderSpec& spec_;
  std::size_t enough_;
  std::string pattern_;
  TableLogs logs_;
  bool is_folder_ = false;
  bool admits_underscored_images_ = false;
  /// What a .json file's name must begin with to be data; nothing if none is.
  std::optional<std::string_view> json_prefix_;
  std::vector<ListedFile> found_;
  std::vector<Stray> strays_;
};

/// "mnist.npz:x_train" is a key of the file mnist.npz.
ListedFile find_feature_file(const Files& files, const std::string& key, std::string path) {
  const std::size_t colon = path.find_last_of(":/");
  if (colon != kNowhere && path[colon] == ':' && !files.stat(path)) path.resize(colon);
  return {.path = path, .bytes = DataFile(files, key, path).size()};
}

}  // namespace

Matches find_files(const Files& files, const std::string& key, const Source& source,
                   const DataSpec& data, std::size_t enough) {
  Matches matches;
  for (const auto& [feature, path] : source.by_feature) {
    try {
      matches.files.push_back(find_feature_file(files, fmt::format("{}.{}", key, feature), path));
      matches.name_hashes.push_back(hash_text(""));
    } catch (const InputError& error) {
      matches.problems.emplace_back(error.what());
    }
  }
  std::unordered_set<std::string> seen;
  std::vector<Stray> strays;
  for (const std::string& pattern : source.patterns) {
    try {
      for (ListedFile& file : Search(files, data, enough, pattern).run(strays)) {
        if (source.patterns.size() > 1 && !seen.insert(file.path).second) {
          ++matches.repeats;
        } else {
          const std::string_view name = path_under(pattern, file.path);
          file.depth = static_cast<std::uint64_t>(std::ranges::count(name, '/'));
          if (data.folders.partitions) file.partition_hash = hash_partitions(file);
          matches.name_hashes.push_back(hash_text(without_endings(name)));
          matches.files.push_back(std::move(file));
        }
      }
    } catch (const InputError& error) {
      matches.problems.push_back(printable(fmt::format("{}: {}", key, error.what())));
    }
  }
  // Another pattern may name what one has passed over.
  std::erase_if(strays, [&](const Stray& stray) {
    return seen.contains(stray.path) || std::ranges::count(source.patterns, stray.path) > 0;
  });
  matches.warnings = warnings_of(key, strays);
  for (Stray& stray : strays) matches.strays.push_back(std::move(stray.path));
  return matches;
}

}  // namespace holdfast
