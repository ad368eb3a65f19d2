#include "data/segments.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <utility>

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

/// What downloads, copies and log shippers call a file until it is whole.
bool is_unfinished_name(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"part", "partial", "filepart", "crdownload", "download", "temp", "gstmp", "inprogress",
       "pending", "writing", "_copying_", "swp", "lock"});
  return name.ends_with('~') || std::ranges::count(kEndings, extension_of(name)) > 0;
}

std::uint64_t file_stamp(const FileEntry& entry) {
  return RandomKey(entry.size).bits(std::bit_cast<std::uint64_t>(entry.modified));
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
  struct Marker {
    std::uint64_t folder_stamp = 0;
    FileEntry entry;
  };

  /// The state of a scan.
  struct Walk {
    std::string pattern;
    std::uint64_t pattern_number = 0;
    FolderScan found;
    std::set<std::string> paths;
    /// By folder.
    std::map<std::string, Marker> markers;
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
        add_folder(path, entry, depth + 1);
      } else if (entry.size == 0) {
        walk_.watched.emplace_back(path, file_stamp(entry));
      } else if (!is_document_name(entry.name) || extension_of(entry.name) == "json" ||
                 (takes_documents && part != "*")) {
        add(path, entry);
      }
    }
  }

  /// A folder without a marker may hold others that have one.
  void add_folder(const std::string& folder, const FileEntry& entry, int depth) {
    // In a bucket, looking into every segment again would cost a request each.
    const auto known = markers_.find(folder);
    if (known != markers_.end() && known->second.folder_stamp == file_stamp(entry)) {
      return add(folder, (walk_.markers[folder] = known->second).entry);
    }
    const std::size_t watched = walk_.watched.size();
    const std::vector<FileEntry> entries = list(folder);
    if (const auto marker = std::ranges::find(entries, kSuccessMarker, &FileEntry::name);
        marker != entries.end()) {
      walk_.watched.resize(watched);
      walk_.markers[folder] = {.folder_stamp = file_stamp(entry), .entry = *marker};
      return add(folder, *marker);
    }
    for (const FileEntry& inner : entries) {
      if (is_hidden(inner)) continue;
      if (inner.is_folder && depth < kDeepestSegment)
        add_folder(folder + "/" + inner.name, inner, depth + 1);
      if (!inner.is_folder && walk_.found.unmarked.empty()) walk_.found.unmarked = folder;
    }
  }

  /// `entry` is the file, or a folder's marker.
  void add(const std::string& path, const FileEntry& entry) {
    if (!walk_.paths.insert(path).second) return;
    const bool is_first = first_file_ == path || first_file_.starts_with(path + "/");
    walk_.found.arrivals.push_back(
        {.path = path,
         .id = RandomKey(walk_.pattern_number).bits(hash_text(path_under(walk_.pattern, path))),
         .stamp = file_stamp(entry),
         .time = is_first ? 0 : entry.arrived});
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
    if (is_url(arrival.path)) return !files_->stat(arrival.path);
    const std::string file = markers_.contains(arrival.path)
                                 ? fmt::format("{}/{}", arrival.path, kSuccessMarker)
                                 : arrival.path;
    const std::optional<FileEntry> entry = files_->stat(file);
    return !entry || file_stamp(*entry) != arrival.stamp || is_open_for_writing(file);
  }

  Inspection survey_segment(const std::string& path) const {
    Job job = job_;
    job.data.train = {.patterns = {path}};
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
  std::map<std::string, Marker> markers_;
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
