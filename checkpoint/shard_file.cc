#include "checkpoint/shard_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "checkpoint/row_file.h"
#include "core/base/hash.h"
#include "core/storage/unavailable.h"

namespace holdfast {
namespace {

std::size_t floats_of(const ShardFile& shard, std::size_t array) {
  return array > 0 && shard.state_floats > 0 ? shard.state_floats : shard.range.count;
}

void require_shard(const Store& store, const std::string& name, const ShardFile& shard) {
  const std::size_t last = shard.digests.size() - 1;
  require_size(store, name, ((last * shard.range.count) + floats_of(shard, last)) * sizeof(float));
}

void read_array(const Store& store, const std::string& name, const ShardFile& shard,
                std::size_t array, std::span<float> into) {
  try {
    store.read(name, array * shard.range.count * sizeof(float), std::as_writable_bytes(into));
  } catch (const Unavailable&) {
    throw;
  } catch (const Error& error) {
    throw DamagedCheckpoint(error.what());
  }
  if (hash_bytes(std::as_bytes(into)) != shard.digests.at(array)) {
    throw DamagedCheckpoint(fmt::format("{} does not match its checksum", store.locate(name)));
  }
}

}  // namespace

ShardFile write_shard(Store& store, Step step, std::string name, FloatRange range,
                      std::span<const float> weights, std::span<const float> slots) {
  ShardFile shard{.name = std::move(name), .range = range};
  shard.digests.push_back(hash_bytes(std::as_bytes(weights)));
  if (!slots.empty() && slots.size() % range.count != 0) shard.state_floats = slots.size();
  const std::size_t each = floats_of(shard, 1);
  for (std::size_t start = 0; start < slots.size(); start += each) {
    shard.digests.push_back(hash_bytes(std::as_bytes(slots.subspan(start, each))));
  }
  store.write(checkpoint_file(step, shard.name),
              std::array{std::as_bytes(weights), std::as_bytes(slots)}, Durability::synced);
  return shard;
}

void require_shards(const Store& store, const Manifest& manifest) {
  for (const ShardFile& shard : manifest.shards) {
    require_shard(store, checkpoint_file(manifest.progress.step, shard.name), shard);
  }
  for (const RowFileSet& layer : manifest.rows) {
    for (const RowFile& file : layer.files) require_row_file(store, file);
  }
}

void verify_shards(const Store& store, const Manifest& manifest) {
  require_shards(store, manifest);
  for (const ShardFile& shard : manifest.shards) {
    std::vector<float> values;
    for (std::size_t array = 0; array < shard.digests.size() && shard.range.count > 0; ++array) {
      values.resize(floats_of(shard, array));
      read_array(store, checkpoint_file(manifest.progress.step, shard.name), shard, array, values);
    }
  }
  for (const RowFileSet& layer : manifest.rows) {
    for (const RowFile& file : layer.files) {
      const RowFileReader reader(store, file);
      std::vector<std::size_t> pages(reader.pages());
      std::iota(pages.begin(), pages.end(), 0);
      reader.read(pages, [](const RowRun& /*page*/) {});
    }
  }
}

void read_range(const Store& store, const Manifest& manifest, FloatRange range,
                std::span<float> weights, std::span<float> slots) {
  std::vector<float> whole;
  for (const ShardFile& shard : manifest.shards) {
    const std::size_t begin = std::max(range.offset, shard.range.offset);
    const std::size_t end = std::min(range.end(), shard.range.end());
    if (begin >= end) continue;
    const std::string name = checkpoint_file(manifest.progress.step, shard.name);
    require_shard(store, name, shard);
    if (shard.state_floats > 0 && !slots.empty()) {
      expect(slots.size() == shard.state_floats, "a provided optimizer's state is read whole");
      read_array(store, name, shard, 1, std::exchange(slots, {}));
    }

    for (std::size_t array = 0; array <= slots.size() / range.count; ++array) {
      const auto target = array == 0 ? weights : slots.subspan((array - 1) * range.count);
      const auto overlap = target.subspan(begin - range.offset, end - begin);
      if (overlap.size() == shard.range.count) {
        read_array(store, name, shard, array, overlap);
      } else {
        // Only a whole array can be verified.
        whole.resize(shard.range.count);
        read_array(store, name, shard, array, whole);
        std::ranges::copy(std::span(whole).subspan(begin - shard.range.offset, overlap.size()),
                          overlap.begin());
      }
    }
  }
}

std::vector<float> read_weights(const Store& store, const Manifest& manifest) {
  std::vector<float> weights(manifest.shards.back().range.end());
  read_range(store, manifest, {.count = weights.size()}, weights, {});
  return weights;
}

}  // namespace holdfast
