#include "core/protocol/evaluation_messages.h"

#include <cstring>
#include <memory>

#include "core/base/serialize.h"

namespace holdfast {

Payload pack_sums(const PartSums& sums) {
  std::vector<std::byte> bytes;
  serialize(bytes, sums);
  const std::size_t floats = (bytes.size() + sizeof(float) - 1) / sizeof(float);
  bytes.resize(floats * sizeof(float));
  const auto buffer = std::make_shared<Buffer>(floats, Memory::heap);
  std::memcpy(buffer->values().data(), bytes.data(), bytes.size());
  return Payload::whole(buffer);
}

PartSums unpack_sums(const Payload& payload) {
  std::span<const std::byte> bytes = std::as_bytes(payload.values());
  PartSums sums;
  deserialize(bytes, sums);
  return sums;
}

}  // namespace holdfast
