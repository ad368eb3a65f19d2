#include "checkpoint/frozen_file.h"

#include <fmt/core.h>

#include <array>

#include "core/base/hash.h"

namespace holdfast {

void write_frozen(Store& store, std::span<const float> frozen) {
  const Bytes values = std::as_bytes(frozen);
  const std::uint64_t digest = hash_bytes(values);
  store.write(kFrozenFile, std::array{values, Bytes(std::as_bytes(std::span(&digest, 1)))},
              Durability::synced);
}

std::vector<float> read_frozen(const Store& store, const ParameterLayout& layout) {
  std::vector<float> frozen(layout.frozen_size);
  if (frozen.empty()) return frozen;
  const std::span<std::byte> values = std::as_writable_bytes(std::span(frozen));
  std::uint64_t digest = 0;
  require_size(store, std::string(kFrozenFile), values.size() + sizeof digest);
  store.read(kFrozenFile, 0, values);
  store.read(kFrozenFile, values.size(), std::as_writable_bytes(std::span(&digest, 1)));
  if (hash_bytes(values) == digest) return frozen;
  throw DamagedCheckpoint(fmt::format("{} does not match its checksum", store.locate(kFrozenFile)));
}

}  // namespace holdfast
