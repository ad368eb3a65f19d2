#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/provider/segment.h"
#include "tests/sim/disk.h"
#include "tests/sim/world.h"

namespace holdfast::sim {

/// A file of a followed toy. Its listing is its name, on which every sync gradient depends.
struct ToyFile {
  std::string name;
  /// From the job's first plan until the file is whole; nothing if it is there from the start.
  std::optional<Duration> arrives_after;
  /// How long it can be seen growing before that.
  Duration written_for{};
};

/// The folder that a toy follows, with the user who fills it and tidies it up.
class ToyFolder {
 public:
  /// `files` are in the order in which they must be trained on. All three must outlive it.
  ToyFolder(World& world, const Disk& disk, const std::vector<ToyFile>& files)
      : world_(world), disk_(disk), files_(files) {}

  /// The job has begun. Only the first call counts.
  void start_arrivals();
  /// A checkpoint has passed so many files, and the user may delete them.
  void on_passed(std::uint64_t count);
  bool has(const std::string& name) const;
  /// It must not outlive the folder.
  std::shared_ptr<SegmentSource> watch() const;

 private:
  class Source;

  /// The user restores the files if a checkpoint is damaged, since an older one needs them.
  std::size_t first_present() const { return disk_.has_been_damaged() ? 0 : deleted_; }

  World& world_;
  const Disk& disk_;
  const std::vector<ToyFile>& files_;
  std::optional<Duration> started_;
  std::size_t deleted_ = 0;
};

/// Draws when `count` files arrive and what they are called, often out of the order of their names.
std::vector<ToyFile> draw_files(World& world, std::size_t count, Duration settle);

}  // namespace holdfast::sim
