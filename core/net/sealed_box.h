#pragma once

#include <array>
#include <string>
#include <string_view>

// Sends a secret over a channel that others can read: X25519 with a new key pair for each box,
// SHA-256 to derive the key, and ChaCha20-Poly1305. Anyone can seal a box, so it says nothing of
// its sender. Public keys and boxes are hexadecimal text.

namespace holdfast {

/// A new key pair, whose private half never leaves this object. Any thread may use it.
class BoxRecipient {
 public:
  /// Throws Error.
  BoxRecipient();

  const std::string& public_key() const { return public_key_; }
  /// The text in `box`. Throws Error if the box was sealed to another key, or has been changed.
  std::string open(std::string_view box) const;

 private:
  std::array<unsigned char, 32> private_key_{};
  std::string public_key_;
};

/// A box that only the holder of `public_key` can open. Throws Error if that is no public key.
std::string seal(std::string_view text, std::string_view public_key);

}  // namespace holdfast
