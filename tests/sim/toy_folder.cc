#include "tests/sim/toy_folder.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/hash.h"

namespace holdfast::sim {

using namespace std::chrono_literals;

class ToyFolder::Source final : public SegmentSource {
 public:
  explicit Source(const ToyFolder& folder) : folder_(folder) {}

  FolderScan scan() override {
    FolderScan found;
    const Duration now = folder_.world_.elapsed();
    for (const ToyFile& file : std::span(folder_.files_).subspan(folder_.first_present())) {
      if (file.arrives_after && !folder_.started_) continue;
      const Duration whole =
          file.arrives_after ? *folder_.started_ + *file.arrives_after : Duration{};
      if (now < whole - file.written_for) continue;
      const Duration written = std::min(now, whole);
      found.arrivals.push_back({.path = file.name,
                                .id = hash_text(file.name),
                                .stamp = static_cast<std::uint64_t>(written.count()),
                                .time = to_seconds(written)});
    }
    std::ranges::sort(found.arrivals, {}, &Arrival::path);
    return found;
  }

  bool may_have_changed() override { return true; }
  Inspection inspect(const Arrival& arrival) override {
    return {.listing = arrival.path, .digest = arrival.id};
  }
  Duration poll_interval() const override { return 100ms; }

 private:
  const ToyFolder& folder_;
};

void ToyFolder::start_arrivals() {
  if (!started_) started_ = world_.elapsed();
}

void ToyFolder::on_passed(std::uint64_t count) {
  if (world_.chance(0.5)) deleted_ = std::max<std::size_t>(deleted_, count);
}

bool ToyFolder::has(const std::string& name) const {
  return std::ranges::count(std::span(files_).subspan(first_present()), name, &ToyFile::name) > 0;
}

std::shared_ptr<SegmentSource> ToyFolder::watch() const { return std::make_shared<Source>(*this); }

std::vector<ToyFile> draw_files(World& world, std::size_t count, Duration settle) {
  std::vector<ToyFile> files;
  std::optional<Duration> after;
  char burst = 'm';
  for (std::size_t index = 0; index < count; ++index) {
    if (index > 0 && world.chance(0.6)) {
      // Now and then the wait is longer than cluster.wait_seconds.
      after = after.value_or(Duration{}) + settle + (world.chance(0.01) ? 35s : world.up_to(2s));
      burst = static_cast<char>('a' + world.below(26));
    }
    files.push_back({.name = fmt::format("{}-{:02}", burst, index),
                     .arrives_after = after,
                     .written_for = after && world.chance(0.3) ? world.up_to(*after) : Duration{}});
  }
  return files;
}

}  // namespace holdfast::sim
