#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace holdfast {

/// What the replicas of one job share, and every connection proves.
class JobKey {
 public:
  static constexpr std::size_t kSize = 32;
  using Digest = std::array<std::byte, kSize>;

  /// All zeros, which is no secret: only a placeholder to assign to.
  JobKey() = default;

  /// Jobs with one `secret` and different `salt`s cannot reach each other.
  static JobKey derive(std::string_view secret, std::string_view salt);
  /// Throws InputError unless `hex` is 64 hexadecimal digits.
  static JobKey from_hex(std::string_view hex);
  std::string to_hex() const;

  /// HMAC-SHA-256 of `bytes` under this key.
  Digest sign(std::span<const std::byte> bytes) const;

 private:
  Digest bytes_{};
};

/// Fills `bytes`, at most 256, from the operating system's generator.
void fill_random(std::span<std::byte> bytes);

/// A number that no other process will draw. Never zero.
std::uint64_t random_token();

}  // namespace holdfast
