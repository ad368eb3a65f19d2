#include "core/net/job_key.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <unistd.h>

#include <charconv>

#include "core/base/error.h"

namespace holdfast {
namespace {

JobKey::Digest hmac(std::span<const std::byte> key, std::span<const std::byte> bytes) {
  JobKey::Digest digest{};
  // To OpenSSL a null key means "the one before", not an empty one.
  const void* key_start = key.empty() ? static_cast<const void*>("") : key.data();
  if (::HMAC(::EVP_sha256(), key_start, static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
             reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    throw Error("OpenSSL cannot compute HMAC-SHA-256");
  }
  return digest;
}

}  // namespace

JobKey JobKey::derive(std::string_view secret, std::string_view salt) {
  const std::string label = fmt::format("holdfast job key {}", salt);
  JobKey key;
  key.bytes_ = hmac(std::as_bytes(std::span(secret)), std::as_bytes(std::span(label)));
  return key;
}

JobKey JobKey::from_hex(std::string_view hex) {
  JobKey key;
  bool is_valid = hex.size() == 2 * kSize;
  for (std::size_t index = 0; is_valid && index < kSize; ++index) {
    const char* digits = &hex[2 * index];
    std::uint8_t value = 0;
    is_valid = std::from_chars(digits, digits + 2, value, 16).ptr == digits + 2;
    key.bytes_[index] = std::byte{value};
  }
  if (!is_valid) throw InputError("a job's key must be 64 hexadecimal digits");
  return key;
}

std::string JobKey::to_hex() const {
  std::string hex;
  for (const std::byte byte : bytes_) hex += fmt::format("{:02x}", std::to_integer<int>(byte));
  return hex;
}

JobKey::Digest JobKey::sign(std::span<const std::byte> bytes) const { return hmac(bytes_, bytes); }

void fill_random(std::span<std::byte> bytes) {
  if (::getentropy(bytes.data(), bytes.size()) != 0) {
    throw Error(with_errno("cannot draw random bytes"));
  }
}

std::uint64_t random_token() {
  std::uint64_t token = 0;
  while (token == 0) fill_random(std::as_writable_bytes(std::span(&token, 1)));
  return token;
}

}  // namespace holdfast
