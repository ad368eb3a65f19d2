#include "data/patterns.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <unordered_set>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "data/data_file.h"

namespace holdfast {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kWildcards = "*?[";
/// Links can make a folder its own descendant.
constexpr int kMaxFolderDepth = 32;

std::string extension_of(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  std::string extension(dot != kNowhere && path[dot] == '.' ? path.substr(dot + 1) : "");
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> list) {
  return std::ranges::find(list, word) != list.end();
}

/// What file managers and data pipelines leave behind.
bool is_marker(std::string_view name) {
  return name.starts_with('.') || name.starts_with("_started_") ||
         name.starts_with("_committed_") || name.ends_with("_$folder$") ||
         is_among(name, {"_SUCCESS", "_temporary", "_metadata", "_common_metadata", "__MACOSX",
                         "__pycache__", "Thumbs.db", "desktop.ini"}) ||
         is_among(extension_of(name), {"crc", "tmp"});
}

/// Documents and scripts that people keep beside their data.
bool is_non_data_file(std::string_view name) {
  // Spark calls its JSON Lines part-00000-UUID.json.
  if (name.starts_with("part-") && name.ends_with(".json")) return false;
  return name.starts_with("README") || name.starts_with("LICENSE") ||
         is_among(extension_of(name), {"md", "json", "pbtxt", "toml", "yaml", "yml", "html", "pdf",
                                       "py", "ipynb", "sh", "names"});
}

bool looks_like_image(const ListedFile& file) {
  return is_among(extension_of(file.path), {"jpg", "jpeg", "png"});
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Takes the digits that `text` begins with, and returns them without leading zeros.
std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

/// Compares runs of digits as numbers. strverscmp would take "09" for a fraction, before "1".
bool is_naturally_before(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    if (is_digit(a.front()) && is_digit(b.front())) {
      const std::string_view x = take_digits(a);
      const std::string_view y = take_digits(b);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (a.front() != b.front()) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.size() < b.size();
}

/// "2025/day_1" for /logs/2025/day_1.csv.gz, if the pattern is /logs or /logs/*/*.gz.
std::string_view name_under(std::string_view pattern, std::string_view path) {
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  const auto shared =
      static_cast<std::size_t>(std::ranges::mismatch(pattern, path).in1 - pattern.begin());
  const bool is_folder = shared == pattern.size() && path.substr(shared).starts_with('/');
  path.remove_prefix(is_folder ? shared + 1 : path.substr(0, shared).rfind('/') + 1);
  // An ending with a digit in it may be all that tells two files apart.
  const auto drop_ending = [&] {
    const std::string ending = extension_of(path);
    if (!ending.empty() && std::ranges::none_of(ending, is_digit))
      path.remove_suffix(ending.size() + 1);
  };
  const std::string last = extension_of(path);
  if (is_among(last, {"gz", "gzip", "z", "zz", "zlib", "zst", "zstd", "bz2", "xz", "zip"})) {
    path.remove_suffix(last.size() + 1);
  }
  drop_ending();
  return path;
}

/// Finds the files of one pattern.
class Search {
 public:
  Search(const Files& files, FileOrder order, std::size_t enough, std::vector<std::string>& strays)
      : files_(files), order_(order), enough_(enough), strays_(strays) {}

  /// Throws InputError if there are none.
  std::vector<ListedFile> run(std::string pattern) && {
    while (pattern.size() > 1 && pattern.ends_with('/')) pattern.pop_back();
    const std::size_t strays = strays_.size();
    const std::optional<FileEntry> entry = files_.stat(pattern);
    if (entry && !entry->is_folder) return {{.path = pattern, .bytes = entry->size}};
    if (entry) {
      add_folder(pattern, 0);
      keep_only_images();
    } else if (pattern.find_first_of(kWildcards) != kNowhere) {
      add_glob("", pattern, 0);
    } else if (!add_shards(pattern)) {
      throw InputError(pattern + " does not exist" + hint(pattern));
    }
    if (!found_.empty()) return std::move(found_);
    if (strays_.size() > strays) {
      throw InputError(fmt::format("{} has no data file, only {} such as {}", pattern,
                                   counted(strays_.size() - strays, "empty or stray file"),
                                   strays_[strays]));
    }
    throw InputError(pattern +
                     (entry ? " is an empty folder" : " matches no file" + hint(pattern)));
  }

 private:
  std::string hint(std::string_view path) const {
    return "; the nearest path that exists is " + nearest_existing(files_, path);
  }

  std::vector<FileEntry> list(std::string_view folder) const {
    std::vector<FileEntry> entries = files_.list(folder);
    if (order_ != FileOrder::natural) return entries;
    // The bytes decide between "01" and "1".
    const auto is_before = [](const std::string& a, const std::string& b) {
      return is_naturally_before(a, b) || (!is_naturally_before(b, a) && a < b);
    };
    std::ranges::sort(entries, is_before, &FileEntry::name);
    return entries;
  }

  void add_entry(const std::string& path, const FileEntry& entry, int depth) {
    if (entry.is_folder) return add_folder(path, depth + 1);
    if (entry.size > 0) return found_.push_back({.path = path, .bytes = entry.size});
    if (!files_.stat(path)) throw InputError(path + " is a link to nothing");
    strays_.push_back(path);
  }

  void add_folder(const std::string& folder, int depth) {
    if (depth > kMaxFolderDepth)
      throw InputError(folder + " lies too deep: do links go in a circle?");
    for (const FileEntry& entry : list(folder)) {
      if (found_.size() >= enough_) return;
      const std::string path = folder + "/" + entry.name;
      if (is_marker(entry.name) || (!entry.is_folder && is_non_data_file(entry.name))) {
        strays_.push_back(path);
      } else {
        add_entry(path, entry, depth);
      }
    }
  }

  /// In a folder that is mostly pictures, the rest is about them.
  void keep_only_images() {
    const auto images = static_cast<std::size_t>(std::ranges::count_if(found_, looks_like_image));
    if (images * 2 < found_.size()) return;
    for (const ListedFile& file : found_) {
      if (!looks_like_image(file)) strays_.push_back(file.path);
    }
    std::erase_if(found_, std::not_fn(looks_like_image));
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
      if (is_marker(entry.name) && !(part.starts_with('.') || entry.name == part)) {
        if (after.empty()) strays_.push_back(path);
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
  std::size_t enough_;
  std::vector<std::string>& strays_;
  std::vector<ListedFile> found_;
};

/// "mnist.npz:x_train" is a key of the file mnist.npz.
ListedFile find_feature_file(const Files& files, const std::string& key, std::string path) {
  const std::size_t colon = path.find_last_of(":/");
  if (colon != kNowhere && path[colon] == ':' && !files.stat(path)) path.resize(colon);
  return {.path = path, .bytes = DataFile(files, key, path).size()};
}

}  // namespace

Matches find_files(const Files& files, const std::string& key, const Source& source,
                   FileOrder order, std::size_t enough) {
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
  for (const std::string& pattern : source.patterns) {
    try {
      for (ListedFile& file : Search(files, order, enough, matches.strays).run(pattern)) {
        if (source.patterns.size() > 1 && !seen.insert(file.path).second) {
          ++matches.repeats;
        } else {
          matches.name_hashes.push_back(hash_text(name_under(pattern, file.path)));
          matches.files.push_back(std::move(file));
        }
      }
    } catch (const InputError& error) {
      matches.problems.push_back(printable(fmt::format("{}: {}", key, error.what())));
    }
  }
  return matches;
}

}  // namespace holdfast
