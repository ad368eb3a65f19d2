#include "tests/sim/disk.h"

#include <algorithm>
#include <cstring>

#include "checkpoint/catalogue.h"
#include "core/base/error.h"
#include "core/storage/unavailable.h"
#include "tests/support/text_as_file.h"

namespace holdfast::sim {

namespace {

class GatheredUpload final : public Upload {
 public:
  GatheredUpload(Store& store, std::string_view name) : store_(store), name_(name) {}

  void append(Bytes bytes) override {
    text_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  void finish() override { store_.write_text(name_, text_, Durability::synced); }

 private:
  Store& store_;
  std::string name_;
  std::string text_;
};

class CopiedFile final : public ReadableFile {
 public:
  explicit CopiedFile(std::string text) : text_(std::move(text)) {}

  std::uint64_t size() const override { return text_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    TextAsFile(text_).read(offset, into);
  }

 private:
  std::string text_;
};

}  // namespace

std::unique_ptr<Upload> Disk::begin_write(std::string_view name) {
  require_room(name);
  return std::make_unique<GatheredUpload>(*this, name);
}

std::unique_ptr<ReadableFile> Disk::open(std::string_view name) const {
  if (!size(name)) throw Error("cannot open " + locate(name));
  return std::make_unique<CopiedFile>(*read_text(name));
}

void Disk::require_room(std::string_view name) const {
  if (is_full_ && name.starts_with(full_prefix_)) {
    throw Error("cannot write " + locate(name) + ": No space left on device");
  }
}

void Disk::require_readable(std::string_view name) const {
  if (unreadable_.contains(name))
    throw Unavailable("cannot read " + locate(name) + ": Permission denied");
}

void Disk::write(std::string_view name, std::span<const Bytes> parts, Durability durability) {
  require_room(name);
  File file{.durability = durability};
  for (const Bytes part : parts) {
    file.bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
  }
  if (durability == Durability::synced) before_change(name);
  files_[std::string(name)] = std::move(file);
  if (durability == Durability::synced) after_change(name);
}

bool Disk::create(std::string_view name, std::string_view text) {
  if (size(name) && !lets_all_create) return false;
  write_text(name, text, Durability::cached);
  return true;
}

void Disk::rewrite(std::string_view name, std::string_view text) {
  if (!size(name)) throw Error("cannot open " + locate(name));
  files_.find(name)->second.bytes = text;
}

void Disk::append(std::string_view name, std::string_view lines) {
  require_room(name);
  std::string& bytes = files_[std::string(name)].bytes;
  bytes.resize(bytes.rfind('\n') + 1);
  bytes += lines;
}

std::optional<std::uint64_t> Disk::size(std::string_view name) const {
  const auto file = files_.find(name);
  return file == files_.end() ? std::nullopt : std::optional(file->second.bytes.size());
}

std::optional<std::string> Disk::read_text(std::string_view name) const {
  require_readable(name);
  const auto file = files_.find(name);
  return file == files_.end() ? std::nullopt : std::optional(file->second.bytes);
}

void Disk::read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const {
  require_readable(name);
  if (offset + into.size() > size(name).value_or(0)) throw Error("cannot read " + locate(name));
  std::memcpy(into.data(), files_.find(name)->second.bytes.data() + offset, into.size());
}

std::vector<std::string> Disk::list(std::string_view folder) const {
  const std::string prefix = std::string(folder) + "/";
  std::vector<std::string> names;
  for (const auto& [name, file] : files_) {
    if (!name.starts_with(prefix)) continue;
    names.push_back(name.substr(prefix.size(), name.find('/', prefix.size()) - prefix.size()));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void Disk::remove(std::string_view name) {
  before_change(name);
  const std::string prefix = std::string(name) + "/";
  std::erase_if(files_, [&](const auto& file) {
    return file.first == name || file.first.starts_with(prefix);
  });
}

void Disk::lose_power() {
  for (auto file = files_.begin(); file != files_.end();) {
    const bool is_at_risk = file->second.durability == Durability::cached;
    if (is_at_risk) file->second.bytes.resize(world_.below(file->second.bytes.size() + 1));
    file = is_at_risk && world_.chance(0.3) ? files_.erase(file) : std::next(file);
  }
}

void Disk::damage_checkpoint() {
  const std::set<Step> steps = list_checkpoints(*this);
  if (steps.empty()) return;
  const Step step = *steps.rbegin();
  const std::vector<std::string> rows = list(kRowsFolder);
  const std::string name = !rows.empty() && world_.chance(0.5)
                               ? row_file_path(world_.pick(rows))
                               : checkpoint_file(step, world_.pick(list(checkpoint_folder(step))));
  const std::size_t bytes = files_.at(name).bytes.size();
  if (bytes == 0 || world_.chance(0.3)) return damage(name, Damage::missing, 0);
  const Damage how = world_.chance(0.5) ? Damage::torn : Damage::altered;
  damage(name, how, world_.below(bytes));
}

void Disk::damage(const std::string& name, Damage how, std::size_t offset) {
  std::string& bytes = files_.at(name).bytes;
  if (how == Damage::missing) {
    files_.erase(name);
  } else if (how == Damage::torn) {
    bytes.resize(offset);
  } else {
    bytes.at(offset) ^= static_cast<char>(1U << world_.below(8));
  }
  world_.note("! damaged " + name);
  has_been_damaged_ = true;
}

}  // namespace holdfast::sim
