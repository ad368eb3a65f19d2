#include "data/data_file.h"

#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/storage/outage.h"

namespace holdfast {
namespace {

std::string keyed(const std::string& key, std::string_view text) {
  return printable(key.empty() ? std::string(text) : key + ": " + std::string(text));
}

}  // namespace

DataFile::DataFile(const Files& files, std::string key, std::string path)
    : key_(std::move(key)), path_(std::move(path)) {
  try {
    file_ = files.open(path_);
  } catch (const InputError& error) {
    const auto entry = files.stat(path_);
    if (!entry) {
      refuse("does not exist; the nearest path that does is " + nearest_existing(files, path_));
    }
    if (entry->is_folder) refuse("is a folder, not a file");
    throw InputError(keyed(key_, error.what()));
  }
}

DataFile::DataFile(std::unique_ptr<ReadableFile> file, std::string key, std::string path)
    : key_(std::move(key)), path_(std::move(path)), file_(std::move(file)) {}

std::string DataFile::label() const { return keyed(key_, path_); }

void DataFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  try {
    file_->read(offset, bytes);
  } catch (const InputError& error) {
    throw InputError(keyed(key_, error.what()));
  } catch (const Outage& outage) {
    throw Outage(keyed(key_, outage.what()));
  } catch (const Error& error) {
    throw Error(keyed(key_, error.what()));
  }
}

void DataFile::refuse(std::string_view complaint) const {
  throw InputError(label() + " " + printable(complaint));
}

std::string nearest_existing(const Files& files, std::string_view missing) {
  constexpr std::size_t kMaxEntries = 10'000;
  while (true) {
    const std::size_t slash = missing.rfind('/');
    if (slash == std::string_view::npos) return ".";
    std::string folder(missing.substr(0, slash + 1));
    if (folder.ends_with("://")) return folder;
    const std::string_view name = missing.substr(slash + 1);
    missing = missing.substr(0, slash);
    if (slash > 0 && !files.stat(missing)) continue;

    std::vector<std::string> names;
    for (FileEntry& entry : files.list(slash > 0 ? missing : "/")) {
      // A broken link is listed under the very name that is missing.
      if (entry.name != name && names.size() < kMaxEntries) names.push_back(std::move(entry.name));
    }
    const auto found = nearest(name, names);
    return found ? folder + *found : std::string(missing);
  }
}

}  // namespace holdfast
