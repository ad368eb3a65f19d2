#include "core/base/hash.h"

#include <isa-l/crc.h>
#include <xxhash.h>

#include <bit>

namespace holdfast {

std::uint64_t hash_bytes(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::uint32_t masked_crc(std::string_view bytes) {
  // NOLINTNEXTLINE(*-const-cast): ISA-L only reads them
  auto* const data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const std::uint32_t crc = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
  return std::rotr(crc, 15) + 0xA282EAD8U;
}

}  // namespace holdfast
