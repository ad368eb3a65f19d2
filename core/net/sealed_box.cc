#include "core/net/sealed_box.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include <memory>
#include <span>
#include <vector>

#include "core/base/error.h"
#include "core/net/job_key.h"

// A box is the sender's public key, the encrypted text, and the tag.

namespace holdfast {
namespace {

using BoxKey = std::array<unsigned char, 32>;
using BoxBytes = std::vector<unsigned char>;
using CurveKey = std::unique_ptr<EVP_PKEY, decltype(&::EVP_PKEY_free)>;
using BoxCipher = std::unique_ptr<EVP_CIPHER_CTX, decltype(&::EVP_CIPHER_CTX_free)>;

constexpr int kBoxTagBytes = 16;
constexpr const char* kNoPublicKey = "a public key is damaged";
constexpr const char* kNotOurBox = "a sealed box is damaged, or is for another recipient";
constexpr const char* kNoBoxCipher = "OpenSSL cannot compute X25519 and ChaCha20-Poly1305";

void require_for_box(bool is_ok, const char* problem) {
  if (is_ok) return;
  // TLS on this thread would take what is left in the queue for an error of its own.
  ::ERR_clear_error();
  throw Error(problem);
}

std::string box_hex(std::span<const unsigned char> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

BoxBytes box_bytes(std::string_view hex, const char* problem) {
  BoxBytes bytes(hex.size() / 2);
  std::size_t count = 0;
  const int status =
      ::OPENSSL_hexstr2buf_ex(bytes.data(), bytes.size(), &count, std::string(hex).c_str(), '\0');
  require_for_box(status == 1 && 2 * count == hex.size(), problem);
  return bytes;
}

CurveKey key_pair_of(const BoxKey& private_key) {
  CurveKey pair(::EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, private_key.data(),
                                               private_key.size()),
                ::EVP_PKEY_free);
  require_for_box(pair != nullptr, kNoBoxCipher);
  return pair;
}

BoxKey public_half(const CurveKey& pair) {
  BoxKey key{};
  std::size_t size = key.size();
  require_for_box(::EVP_PKEY_get_raw_public_key(pair.get(), key.data(), &size) == 1, kNoBoxCipher);
  return key;
}

/// OpenSSL refuses a `peer` that would make the secret all zeros.
BoxKey shared_secret(const CurveKey& own, std::span<const unsigned char> peer,
                     const char* problem) {
  const CurveKey other(
      ::EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, peer.data(), peer.size()),
      ::EVP_PKEY_free);
  const std::unique_ptr<EVP_PKEY_CTX, decltype(&::EVP_PKEY_CTX_free)> context(
      ::EVP_PKEY_CTX_new(own.get(), nullptr), ::EVP_PKEY_CTX_free);
  BoxKey secret{};
  std::size_t size = secret.size();
  require_for_box(other && context && ::EVP_PKEY_derive_init(context.get()) == 1 &&
                      ::EVP_PKEY_derive_set_peer(context.get(), other.get()) == 1 &&
                      ::EVP_PKEY_derive(context.get(), secret.data(), &size) == 1,
                  problem);
  return secret;
}

BoxCipher box_cipher(const BoxKey& secret, std::span<const unsigned char> sender,
                     std::span<const unsigned char> recipient, bool encrypts) {
  const std::string material = fmt::format("holdfast sealed box {} {} {}", box_hex(secret),
                                           box_hex(sender), box_hex(recipient));
  BoxKey key{};
  // Each key encrypts one text, so the nonce may be fixed.
  const std::array<unsigned char, 12> nonce{};
  BoxCipher cipher(::EVP_CIPHER_CTX_new(), ::EVP_CIPHER_CTX_free);
  require_for_box(cipher &&
                      ::EVP_Digest(material.data(), material.size(), key.data(), nullptr,
                                   ::EVP_sha256(), nullptr) == 1 &&
                      ::EVP_CipherInit_ex(cipher.get(), ::EVP_chacha20_poly1305(), nullptr,
                                          key.data(), nonce.data(), encrypts ? 1 : 0) == 1,
                  kNoBoxCipher);
  return cipher;
}

bool cipher_in_place(const BoxCipher& cipher, std::span<unsigned char> text) {
  int count = 0;
  return ::EVP_CipherUpdate(cipher.get(), text.data(), &count, text.data(),
                            static_cast<int>(text.size())) == 1 &&
         ::EVP_CipherFinal_ex(cipher.get(), text.data() + count, &count) == 1;
}

}  // namespace

BoxRecipient::BoxRecipient() {
  fill_random(std::as_writable_bytes(std::span(private_key_)));
  public_key_ = box_hex(public_half(key_pair_of(private_key_)));
}

std::string BoxRecipient::open(std::string_view box) const {
  BoxBytes bytes = box_bytes(box, kNotOurBox);
  require_for_box(bytes.size() >= sizeof(BoxKey) + kBoxTagBytes, kNotOurBox);
  const auto sender = std::span(bytes).first(sizeof(BoxKey));
  const auto tag = std::span(bytes).last(kBoxTagBytes);
  const std::span text(sender.end(), tag.begin());

  const CurveKey own = key_pair_of(private_key_);
  const BoxCipher cipher =
      box_cipher(shared_secret(own, sender, kNotOurBox), sender, public_half(own), false);
  require_for_box(
      ::EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_SET_TAG, kBoxTagBytes, tag.data()) == 1 &&
          cipher_in_place(cipher, text),
      kNotOurBox);
  return {text.begin(), text.end()};
}

std::string seal(std::string_view text, std::string_view public_key) {
  const BoxBytes recipient = box_bytes(public_key, kNoPublicKey);
  BoxKey private_key{};
  fill_random(std::as_writable_bytes(std::span(private_key)));
  const CurveKey own = key_pair_of(private_key);
  const BoxKey sender = public_half(own);
  const BoxCipher cipher =
      box_cipher(shared_secret(own, recipient, kNoPublicKey), sender, recipient, true);

  BoxBytes sealed(text.begin(), text.end());
  sealed.resize(text.size() + kBoxTagBytes);
  require_for_box(cipher_in_place(cipher, std::span(sealed).first(text.size())) &&
                      ::EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_GET_TAG, kBoxTagBytes,
                                            &sealed[text.size()]) == 1,
                  kNoBoxCipher);
  return box_hex(sender) + box_hex(sealed);
}

}  // namespace holdfast
