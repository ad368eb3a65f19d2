#include "data/segments.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include <cmath>
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/storage/url.h"
#include "data/data_file.h"
#include "data/listing.h"
#include "data/paths.h"
#include "data/survey.h"

namespace holdfast {
namespace {

constexpr std::string_view kSuccessMarker = "_SUCCESS";
/// Links can make a folder its own descendant.
constexpr int kDeepestSegment = 16;

/// What downloads, copies and log shippers call a file until it is whole, and what they put beside
/// it.
bool is_unfinished_name(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"part", "partial", "filepart", "crdownload", "download", "temp", "gstmp", "inprogress",
       "pending", "writing", "_copying_", "swp", "lock", "md5", "sha1", "sha256", "sha512", "sig",
       "done"});
  return name.ends_with('~') || std::ranges::count(kEndings, extension_of(name)) > 0;
}

std::uint64_t file_stamp(const FileEntry& entry) {
  return RandomKey(entry.size).bits(std::bit_cast<std::uint64_t>(entry.modified));
}

/// A fine time of writing tells a file from any other, and stays when that is renamed or
/// compressed.
std::uint64_t segment_stamp(const FileEntry& entry) {
  return entry.modified == std::floor(entry.modified) ? file_stamp(entry)
                                                      : file_stamp({.modified = entry.modified});
}

/// Log rotation compresses a file where it lies.
std::string_view without_compression(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>({".gz", ".zst", ".bz2", ".xz", ".lz4"});
  const auto* found = std::ranges::find_if(
      kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
  return found == kEndings.end() ? name : name.substr(0, name.size() - found->size());
}

class FolderSegments final : public SegmentSource {
 public:
  explicit FolderSegments(Job job)
      : job_(std::move(job)), is_in_bucket_(std::ranges::any_of(job_.data.train.patterns, is_url)) {
    if (const auto listing = std::exchange(job_.data.train.listing, nullptr))
      first_file_ = decode_listing(*listing).files.front().path;
  }

  FolderScan scan() override {
    walk_ = {};
    for (const std::string& pattern : job_.data.train.patterns) {
      walk_.pattern = without_final_slashes(pattern);
      search();
      ++walk_.pattern_number;
    }
    markers_ = std::move(walk_.markers);
    return std::move(walk_.found);
  }

  bool may_have_changed() override {
    return is_in_bucket_ || std::ranges::any_of(walk_.watched, [&](const auto& watched) {
             const std::optional<FileEntry> entry = files_->stat(watched.first);
             return !entry || file_stamp(*entry) != watched.second;
           });
  }

  Inspection inspect(const Arrival& arrival) override {
    if (is_being_written(arrival)) return {.verdict = Inspection::Verdict::still_written};
    try {
      Inspection inspection = survey_segment(arrival.path);
      if (!is_being_written(arrival)) return inspection;
    } catch (const NoExample&) {
      return {.verdict = Inspection::Verdict::has_no_example};
    } catch (const InputError&) {
      if (!is_being_written(arrival)) throw;
    }
    return {.verdict = Inspection::Verdict::still_written};
  }

  // Each listing of a bucket is billed.
  Duration poll_interval() const override {
    return std::chrono::milliseconds(is_in_bucket_ ? 1000 : 100);
  }

 private:
  /// A folder with a marker, less any folders within it that have their own.
  struct MarkedFolder {
    /// Of the folder's own entry, which changes with its list of names.
    std::uint64_t folder_stamp = 0;
    /// Of the marker and the sizes of the files.
    std::uint64_t stamp = 0;
    double arrived = 0;
    /// The files and folders that make the segment.
    std::vector<std::string> parts;
  };

  /// What a folder holds outside any marked one.
  struct Unmarked {
    std::vector<std::string> parts;
    std::uint64_t bytes = 0;
    /// There is no marker in it or below, so its only part is itself.
    bool is_plain = true;
    /// The first folder with files.
    std::string first;
  };

  /// The state of a scan.
  struct Walk {
    std::string pattern;
    std::uint64_t pattern_number = 0;
    FolderScan found;
    std::set<std::string> paths;
    std::set<std::uint64_t> ids;
    /// By path.
    std::map<std::string, MarkedFolder> markers;
    /// The stamps of the folders and empty files in which a segment may yet appear.
    std::vector<std::pair<std::string, std::uint64_t>> watched;
  };

  void search() {
    const std::string& pattern = walk_.pattern;
    const std::size_t wildcard = pattern.find_first_of("*?[");
    const std::optional<FileEntry> entry = is_url(pattern) ? std::nullopt : files_->stat(pattern);
    if (entry && !entry->is_folder)
      refuse(pattern + " is a file, and data.follow needs a folder or a glob");
    const bool is_glob = !entry && wildcard != std::string::npos;
    const std::string root = is_glob ? pattern.substr(0, pattern.rfind('/', wildcard)) : pattern;
    // A bucket has no empty folders.
    if (!is_url(root) && !files_->stat(root + "/")) {
      refuse(fmt::format("{} does not exist; the nearest path that does is {}", root,
                         nearest_existing(*files_, root)));
    }
    match(root, is_glob ? std::string_view(pattern).substr(root.size() + 1) : "*", is_glob, 0);
  }

  [[noreturn]] static void refuse(const std::string& problem) {
    throw InputError(printable("data.train: " + problem));
  }

  /// Adds what the glob `rest` matches in `folder`.
  void match(const std::string& folder, std::string_view rest, bool takes_documents, int depth) {
    if (depth > kDeepestSegment) return;
    const std::size_t slash = rest.find('/');
    const std::string part(rest.substr(0, slash));
    const std::string_view after = slash == std::string_view::npos ? "" : rest.substr(slash + 1);
    const bool is_any_depth = part == "**" && !after.empty();
    if (is_any_depth) match(folder, after, takes_documents, depth);
    for (const FileEntry& entry : list(folder)) {
      if (entry.name != part &&
          (::fnmatch(part.c_str(), entry.name.c_str(), 0) != 0 || is_hidden(entry)))
        continue;
      const std::string path = folder + "/" + entry.name;
      if (!after.empty()) {
        if (entry.is_folder) match(path, is_any_depth ? rest : after, takes_documents, depth + 1);
      } else if (entry.is_folder) {
        const Unmarked rest_of_it = add_folder(path, entry, depth + 1);
        if (walk_.found.unmarked.empty()) walk_.found.unmarked = rest_of_it.first;
      } else if (entry.size == 0) {
        walk_.watched.emplace_back(path, file_stamp(entry));
      } else if (!is_document_name(entry.name) || extension_of(entry.name) == "json" ||
                 (takes_documents && part != "*")) {
        add(path, segment_stamp(entry), entry.arrived);
      }
    }
  }

  /// Adds the marked folders in `folder`, which may be one itself, and returns the rest.
  Unmarked add_folder(const std::string& folder, const FileEntry& entry, int depth) {
    // In a bucket, looking into every segment again would cost a request each.
    const auto known = markers_.find(folder);
    if (known != markers_.end() && known->second.folder_stamp == file_stamp(entry) &&
        known->second.parts == std::vector{folder}) {
      return add_marked(folder, known->second);
    }
    const std::size_t watched = walk_.watched.size();
    Unmarked rest;
    std::optional<FileEntry> marker;
    for (const FileEntry& inner : list(folder)) {
      if (inner.name == kSuccessMarker) marker = inner;
      if (is_hidden(inner) || (inner.is_folder ? depth >= kDeepestSegment : inner.size == 0))
        continue;
      const std::string path = folder + "/" + inner.name;
      const Unmarked part = inner.is_folder
                                ? add_folder(path, inner, depth + 1)
                                : Unmarked{.parts = {path}, .bytes = inner.size, .first = folder};
      rest.parts.insert(rest.parts.end(), part.parts.begin(), part.parts.end());
      rest.bytes += part.bytes;
      rest.is_plain &= part.is_plain;
      if (rest.first.empty()) rest.first = part.first;
    }
    if (rest.is_plain && !rest.parts.empty()) rest.parts = {folder};
    // A writer that takes the marker away for a while makes no new segment.
    if (!marker)
      return known != markers_.end() && !rest.parts.empty() ? add_marked(folder, known->second)
                                                            : rest;
    if (rest.parts.empty()) return {.is_plain = false};
    if (rest.is_plain) walk_.watched.resize(watched);
    return add_marked(folder, {.folder_stamp = file_stamp(entry),
                               .stamp = RandomKey(rest.bytes).bits(segment_stamp(*marker)),
                               .arrived = marker->arrived,
                               .parts = std::move(rest.parts)});
  }

  Unmarked add_marked(const std::string& folder, const MarkedFolder& marked) {
    walk_.markers[folder] = marked;
    add(folder, marked.stamp, marked.arrived);
    return {.is_plain = false};
  }

  void add(const std::string& path, std::uint64_t stamp, double arrived) {
    const std::uint64_t id =
        RandomKey(walk_.pattern_number)
            .bits(hash_text(without_compression(path_under(walk_.pattern, path))));
    if (!walk_.paths.insert(path).second || !walk_.ids.insert(id).second) return;
    const bool is_first = first_file_ == path || first_file_.starts_with(path + "/");
    walk_.found.arrivals.push_back(
        {.path = path, .id = id, .stamp = stamp, .time = is_first ? 0 : arrived});
    if (is_first) std::ranges::rotate(walk_.found.arrivals, walk_.found.arrivals.end() - 1);
  }

  std::vector<FileEntry> list(const std::string& folder) {
    if (const auto own = is_url(folder) ? std::nullopt : files_->stat(folder + "/"))
      walk_.watched.emplace_back(folder + "/", file_stamp(*own));
    return in_order(files_->list(folder + "/"), job_.data.file_order);
  }

  bool is_hidden(const FileEntry& entry) const {
    const bool is_underscored = entry.name.starts_with('_') &&
                                !job_.data.folders.read_underscored &&
                                !(entry.is_folder && is_partition(entry.name));
    return is_marker_name(entry.name) || is_unfinished_name(entry.name) || is_underscored;
  }

  /// Also if it is gone. An object in a bucket is whole once it is there.
  bool is_being_written(const Arrival& arrival) const {
    if (markers_.contains(arrival.path))
      return !files_->stat(fmt::format("{}/{}", arrival.path, kSuccessMarker));
    const std::optional<FileEntry> entry = files_->stat(arrival.path);
    if (!entry || is_url(arrival.path)) return !entry;
    return segment_stamp(*entry) != arrival.stamp || is_open_for_writing(arrival.path);
  }

  Inspection survey_segment(const std::string& path) const {
    Job job = job_;
    job.data.train = {.patterns =
                          markers_.contains(path) ? markers_.at(path).parts : std::vector{path}};
    job.data.eval = {};
    // The first segment has shown that no input gives the target away. A few rows may by chance.
    job.data.allow_leaks = true;
    Inspection inspection{.warnings = survey_data(job, std::array{Split::train}).warnings};
    inspection.listing = *job.data.train.listing;
    const Listing listing = decode_listing(inspection.listing);
    if (inspection.listing.size() > kMostSegmentListingBytes) {
      refuse(
          fmt::format("{} has {}, which is too many for one segment; give its subfolders a {} each",
                      path, counted(listing.files.size(), "file"), kSuccessMarker));
    }
    inspection.digest = listing.digest();
    for (std::string& warning : inspection.warnings) {
      if (warning.find(path) == std::string::npos) warning = printable(path) + ": " + warning;
    }
    return inspection;
  }

  Job job_;
  bool is_in_bucket_;
  std::unique_ptr<Files> files_ = make_files();
  std::string first_file_;
  Walk walk_;
  /// Of the last scan that was completed.
  std::map<std::string, MarkedFolder> markers_;
};

}  // namespace

std::unique_ptr<SegmentSource> watch_segments(Job job) {
  return std::make_unique<FolderSegments>(std::move(job));
}

std::unique_ptr<Dataset> open_segment_data(Job job, const Segment& segment, bool is_for_scoring) {
  job.data.train.listing = std::make_shared<const std::string>(segment.listing);
  job.data.shuffle |= is_for_scoring;
  return open_dataset(job, Split::train);
}

}  // namespace holdfast
