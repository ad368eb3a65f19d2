#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "core/storage/lease_store.h"
#include "tests/sim/world.h"

namespace holdfast::sim {

/// The shared model directory, in memory, with the ways in which a disk can fail.
class Disk final : public LeaseStore {
 public:
  enum class Damage : std::uint8_t { missing, torn, altered };

  explicit Disk(World& world) : world_(world) {}

  std::string locate(std::string_view name) const override { return "/" + std::string(name); }
  void write(std::string_view name, std::span<const Bytes> parts, Durability durability) override;
  std::unique_ptr<Upload> begin_write(std::string_view name) override;
  void append(std::string_view name, std::string_view lines) override;
  std::optional<std::uint64_t> size(std::string_view name) const override;
  std::optional<std::string> read_text(std::string_view name) const override;
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) const override;
  std::unique_ptr<ReadableFile> open(std::string_view name) const override;
  std::size_t seek_bytes() const override { return 32; }
  std::vector<std::string> list(std::string_view folder) const override;
  void remove(std::string_view name) override;
  bool create(std::string_view name, std::string_view text) override;
  void rewrite(std::string_view name, std::string_view text) override;
  Duration lease_length() const override { return std::chrono::seconds(1); }

  /// A planted bug: whoever creates a file gets it, though it exists.
  bool lets_all_create = false;

  /// Each file that was not synced may be torn or lost.
  void lose_power();
  /// Removes a file that exists, cuts it off at `offset`, or flips a bit of the byte there.
  void damage(const std::string& name, Damage how, std::size_t offset);
  /// Damages one file of the newest checkpoint, or one row file, if there is any.
  void damage_checkpoint();
  bool has_been_damaged() const { return has_been_damaged_; }

  /// From now on a file cannot be read, though it is whole.
  void deny_reading(const std::string& name) { unreadable_.insert(name); }

  /// While it is full, writes fail for the files whose names begin with `prefix`.
  void set_full(bool is_full, std::string prefix = "") {
    is_full_ = is_full;
    full_prefix_ = std::move(prefix);
    has_been_full_ |= is_full;
  }
  bool is_full() const { return is_full_; }
  bool has_been_full() const { return has_been_full_; }

  /// Called before and after each synced write and each removal. Either may throw Crash.
  std::function<void(std::string_view name)> before_change = [](std::string_view) {};
  std::function<void(std::string_view name)> after_change = [](std::string_view) {};

 private:
  struct File {
    std::string bytes;
    Durability durability = Durability::cached;
  };

  void require_room(std::string_view name) const;
  void require_readable(std::string_view name) const;

  World& world_;
  bool is_full_ = false;
  std::string full_prefix_;
  std::set<std::string, std::less<>> unreadable_;
  bool has_been_full_ = false;
  bool has_been_damaged_ = false;
  std::map<std::string, File, std::less<>> files_;
};

}  // namespace holdfast::sim
