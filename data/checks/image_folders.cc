#include "data/checks/image_folders.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <set>

#include "core/base/text.h"
#include "data/formats/image_signatures.h"
#include "data/paths.h"

namespace holdfast {
namespace {

/// Goes by the endings, and then looks into the files: a download's name is often wrong.
void check_image_formats(const Files& files, const Listing& listing, const std::string& key,
                         const DataSpec& data, Verdicts& verdicts) {
  constexpr std::size_t kNamed = 5;
  std::vector<std::string> named;
  std::uint64_t count = 0;
  for (const ListedFile& listed : listing.files) {
    if (image_name_of(listed.path) != ImageName::foreign) continue;
    if (count > std::max(data.max_bad_records, kNamed)) break;
    const ImageFormat* format = image_format_of(read_head(DataFile(files, key, listed.path)).bytes);
    if (format != nullptr && format->decode != nullptr) continue;
    if (++count <= kNamed) named.push_back(listed.path);
  }
  if (count <= data.max_bad_records) return;
  verdicts.problems.push_back(printable(fmt::format(
      "{}: only JPEG, PNG and WebP images can be read, and not {}{}. Convert {}, or raise "
      "data.max_bad_records to skip {}",
      key, fmt::join(named, ", "), count > kNamed ? " and others" : "", count > 1 ? "them" : "it",
      count > 1 ? "them" : "it")));
}

bool is_name_of_split(std::string_view folder) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"train", "training", "test", "testing", "val", "valid", "validation", "eval", "dev"});
  return std::ranges::count(kNames, boost::to_lower_copy(std::string(folder))) > 0;
}

/// A root that is named one level too high has the classes further down.
void check_class_folders(const Listing& listing, const FolderSpec& spec, Verdicts& verdicts) {
  FolderSpec innermost = spec;
  innermost.class_folder = ClassFolder::last;
  std::set<std::string_view> firsts;
  std::set<std::string_view> lasts;
  for (const ListedFile& file : listing.files) {
    firsts.insert(class_folder_of(file, spec));
    lasts.insert(class_folder_of(file, innermost));
  }
  if (firsts == lasts || (firsts.size() > 1 && !std::ranges::all_of(firsts, is_name_of_split))) {
    return;
  }
  verdicts.problems.push_back(printable(fmt::format(
      R"(data.train: an image's class is the first folder under the root, which would make the )"
      R"(classes {}. Name the folder that holds the classes, or set data.class_folder = "last")",
      fmt::join(firsts, ", "))));
}

}  // namespace

void check_image_folders(const RecordSource& source, const Job& job, Split split,
                         Verdicts& verdicts) {
  const Listing& listing = source.listing();
  if (source.is_by_feature() ||
      std::ranges::count(source.keys(), Key::Use::image, &Key::use) == 0) {
    return;
  }
  check_image_formats(source.files(), listing, key_of(job.data, split), job.data, verdicts);
  if (split != Split::train || image_name_of(listing.files.front().path) == ImageName::none ||
      !verdicts.problems.empty()) {
    return;
  }
  const std::shared_ptr<const OpenFile> first = source.open(0);
  const bool reads_class = std::ranges::any_of(job.features, [&](const FeatureSpec& feature) {
    return std::holds_alternative<ClassFeature>(feature.kind) &&
           first->records->origin_of(keys_of(feature).front()) == "label";
  });
  if (reads_class) check_class_folders(listing, job.data.folders, verdicts);
}

}  // namespace holdfast
