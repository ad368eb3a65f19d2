#include "core/storage/local_store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/storage/cloud/environment.h"
#include "core/storage/draft.h"
#include "core/storage/file.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr auto kAppendTimeout = std::chrono::milliseconds(500);

bool means_absent(const std::error_code& error) {
  return error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
}

[[noreturn]] void fail(std::string_view verb, const fs::path& path, const std::error_code& error) {
  throw Error(fmt::format("cannot {} {}: {}", verb, path.string(), error.message()));
}

/// False if another appender keeps the lock: it may be frozen, and must not stop this one.
bool wait_for_turn(const File& file) {
  const Instant deadline = awake_now() + kAppendTimeout;
  while (file.try_lock() == File::Lock::busy) {
    if (awake_now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

void drop_unfinished_line(const File& file) {
  const std::uint64_t size = file.size();
  std::uint64_t end = size;
  std::array<char, 4096> block{};
  while (end > 0) {
    const auto tail = std::span(block).first(std::min<std::uint64_t>(end, block.size()));
    end -= tail.size();
    file.read(end, std::as_writable_bytes(tail));
    const std::size_t newline = std::string_view(tail.data(), tail.size()).rfind('\n');
    if (newline != std::string_view::npos) {
      end += newline + 1;
      break;
    }
  }
  if (end < size) file.truncate(end);
}

/// Tries the file before it checks the fence, so that a directory which is removed meanwhile is not
/// made again.
File open_to_append(const Store& store, const fs::path& path, int access) {
  std::error_code unknown;
  const bool has_folder = fs::is_directory(path.parent_path(), unknown);
  store.check_fence();
  if (!has_folder) make_folders_for(path);
  return File::open(path, access | O_CREAT | O_APPEND);
}

class LocalUpload final : public Upload {
 public:
  LocalUpload(const Store& store, std::string_view name, const fs::path& path,
              Durability durability)
      : store_(store),
        root_(store.locate("")),
        name_(name),
        durability_(durability),
        changed_(make_folders_for(path)),
        draft_(path, 0666) {}

  void append(Bytes bytes) override { draft_.file().write(bytes); }

  void finish() override {
    if (durability_ == Durability::synced) draft_.file().sync();
    store_.check_fence();
    draft_.replace_target();
    if (durability_ == Durability::cached) return;

    // A folder that was there already may have been made a moment ago, by a writer that has not
    // synced it: so go all the way up to the root.
    std::size_t depth = 0;
    for (fs::path folder = name_; !folder.empty(); ++depth) {
      folder = folder.parent_path();
      sync_folder(root_ / folder / ".");
    }
    for (; depth < changed_.size(); ++depth) sync_folder(changed_[depth]);
  }

 private:
  const Store& store_;
  fs::path root_;
  fs::path name_;
  Durability durability_;
  std::vector<fs::path> changed_;
  Draft draft_;
};

class OpenFile final : public ReadableFile {
 public:
  explicit OpenFile(File file) : file_(std::move(file)), size_(file_.size()) {}

  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    file_.read(offset, bytes);
  }
  std::uint64_t version() const override { return file_.written(); }

 private:
  File file_;
  std::uint64_t size_;
};

/// If processes race to create it, each opens the winner's.
File create_secret(const std::filesystem::path& file) {
  make_folders_for(file);
  const std::string line = random_hex(32) + "\n";
  Draft draft(file, 0600);
  draft.file().write(std::as_bytes(std::span(line)));
  draft.file().sync();
  draft.create_target();
  return File::open(file, O_RDONLY);
}

}  // namespace

LocalStore::LocalStore(fs::path root) : root_(std::move(root)) {}

fs::path LocalStore::path_of(std::string_view name) const {
  const fs::path relative(name);
  if (relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    throw Error(fmt::format("\"{}\" is not a name inside {}", name, root_.string()));
  }
  return name.empty() ? root_ : root_ / relative;
}

std::string LocalStore::locate(std::string_view name) const {
  return (name.empty() ? root_ : root_ / name).string();
}

void LocalStore::write(std::string_view name, std::span<const Bytes> parts, Durability durability) {
  check_fence();
  LocalUpload upload(*this, name, path_of(name), durability);
  for (const Bytes part : parts) upload.append(part);
  upload.finish();
}

std::unique_ptr<Upload> LocalStore::begin_write(std::string_view name) {
  check_fence();
  return std::make_unique<LocalUpload>(*this, name, path_of(name), Durability::synced);
}

std::unique_ptr<ReadableFile> LocalStore::open(std::string_view name) const {
  return std::make_unique<OpenFile>(File::open(path_of(name), O_RDONLY));
}

void LocalStore::append(std::string_view name, std::string_view lines) {
  const File file = open_to_append(*this, path_of(name), O_RDWR);
  // Without the lock, an unfinished line may be one that is being written.
  if (wait_for_turn(file)) drop_unfinished_line(file);
  file.write(std::as_bytes(std::span(lines)));
  file.check_written();
}

std::optional<std::uint64_t> LocalStore::size(std::string_view name) const {
  const fs::path path = path_of(name);
  std::error_code error;
  const std::uint64_t bytes = fs::file_size(path, error);
  if (means_absent(error)) return std::nullopt;
  if (error) fail("examine", path, error);
  return bytes;
}

std::optional<std::string> LocalStore::read_text(std::string_view name) const {
  const std::optional<File> file = File::open_if_present(path_of(name), O_RDONLY);
  if (!file) return std::nullopt;
  return file->read_text();
}

void LocalStore::read(std::string_view name, std::uint64_t offset,
                      std::span<std::byte> into) const {
  File::open(path_of(name), O_RDONLY).read(offset, into);
}

std::vector<std::string> LocalStore::list(std::string_view folder) const {
  const fs::path path = path_of(folder);
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!Draft::is_draft(entry->path())) names.push_back(entry->path().filename().string());
  }
  if (error && !means_absent(error)) fail("list", path, error);
  std::ranges::sort(names);
  return names;
}

void LocalStore::remove(std::string_view name) {
  check_fence();
  const fs::path path = path_of(name);
  std::error_code error;
  fs::remove_all(path, error);
  if (error && !means_absent(error)) fail("remove", path, error);
}

void LocalStore::check_usable() const {
  fs::path folder = fs::absolute(root_);
  while (::faccessat(AT_FDCWD, (folder / ".").c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    if (errno != ENOENT || !folder.has_relative_path()) {
      throw InputError(std::generic_category().message(errno));
    }
    folder = folder.parent_path();
  }
}

void LocalStore::check_present() const {
  if (std::error_code error; !fs::is_directory(root_, error)) {
    throw InputError(error ? error.message() : "it is a file");
  }
}

bool LocalStore::create(std::string_view name, std::string_view text) {
  check_fence();
  const fs::path path = path_of(name);
  make_folders_for(path);
  Draft draft(path, 0666);
  draft.file().write(std::as_bytes(std::span(text)));
  draft.create_target();
  // Over NFS the answer to a link may be lost, so only the text tells whose it is.
  return read_text(name) == text;
}

void LocalStore::rewrite(std::string_view name, std::string_view text) {
  const File file = File::open(path_of(name), O_WRONLY);
  file.write(std::as_bytes(std::span(text)));
  file.check_written();
}

Duration LocalStore::lease_length() const {
  return CloudEnvironment::of_this_process().seconds("HOLDFAST_LEASE_SECONDS", 1, 1);
}

std::string LocalStore::secret(std::string_view name) {
  const fs::path file = path_of(name);
  const std::optional<File> present = File::open_if_present(file, O_RDONLY);
  std::string secret = present ? present->read_text() : create_secret(file).read_text();
  secret.erase(secret.find_last_not_of(" \t\r\n") + 1);
  if (secret.empty()) {
    throw Error(fmt::format("{} is empty: remove it, and a new secret is made", file.string()));
  }
  return secret;
}

Log LocalStore::appender(std::string_view name) {
  std::shared_ptr<const File> file;
  try {
    file = std::make_shared<File>(open_to_append(*this, path_of(name), O_WRONLY));
  } catch (const Error&) {
    return [](std::string_view) {};
  }
  return [this, file](std::string_view lines) {
    try {
      check_fence();
      file->write(std::as_bytes(std::span(lines)));
    } catch (const Error&) {
      return;  // A disk that fails is reported by the writes that matter.
    }
  };
}

void LocalStore::remove_leftovers() {
  std::error_code error;
  fs::recursive_directory_iterator entry(root_, fs::directory_options::skip_permission_denied,
                                         error);
  for (const fs::recursive_directory_iterator end; !error && entry != end; entry.increment(error)) {
    if (Draft::is_draft(entry->path())) Draft::remove_if_abandoned(entry->path());
  }
}

}  // namespace holdfast
