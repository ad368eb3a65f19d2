#include "core/net/tls_stream.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr std::size_t kBufferBytes = 256 << 10;
constexpr std::size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;
/// Room for a record's framing, and for a change of keys before it.
constexpr std::size_t kRecordOverhead = 1024;
/// Far inside what AES-GCM allows one key (RFC 8446, section 5.5). A long job would pass that.
constexpr std::uint64_t kBytesPerKey = 1ULL << 30;

constexpr std::string_view kIdentity = "holdfast";
constexpr const char* kCipherName = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> kCipherCode{0x13, 0x01};

[[noreturn]] void throw_tls_error() {
  const char* reason = ::ERR_reason_error_string(::ERR_peek_error());
  ::ERR_clear_error();
  throw Error(fmt::format("TLS failed: {}", reason != nullptr ? reason : "the peer ended it"));
}

/// The session that stands for the pre-shared key. Null on failure.
SSL_SESSION* new_session(SSL* ssl) {
  const auto* key = static_cast<const unsigned char*>(SSL_get_app_data(ssl));
  const SSL_CIPHER* cipher = ::SSL_CIPHER_find(ssl, kCipherCode.data());
  SSL_SESSION* session = ::SSL_SESSION_new();
  if (session == nullptr || cipher == nullptr ||
      ::SSL_SESSION_set1_master_key(session, key, JobKey::kSize) != 1 ||
      ::SSL_SESSION_set_cipher(session, cipher) != 1 ||
      ::SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) != 1) {
    ::SSL_SESSION_free(session);
    return nullptr;
  }
  return session;
}

int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
              std::size_t* identity_size, SSL_SESSION** session) {
  *identity = reinterpret_cast<const unsigned char*>(kIdentity.data());
  *identity_size = kIdentity.size();
  *session = new_session(ssl);
  return *session != nullptr ? 1 : 0;
}

int find_key(SSL* ssl, const unsigned char* /*identity*/, std::size_t /*identity_size*/,
             SSL_SESSION** session) {
  *session = new_session(ssl);
  return *session != nullptr ? 1 : 0;
}

SSL* new_connection() {
  const std::unique_ptr<SSL_CTX, decltype(&::SSL_CTX_free)> context(::SSL_CTX_new(::TLS_method()),
                                                                    &::SSL_CTX_free);
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_max_proto_version(context.get(), TLS1_3_VERSION) != 1 ||
      ::SSL_CTX_set_ciphersuites(context.get(), kCipherName) != 1 ||
      ::SSL_CTX_set_num_tickets(context.get(), 0) != 1) {
    throw_tls_error();
  }
  SSL* ssl = ::SSL_new(context.get());
  if (ssl == nullptr) throw_tls_error();
  return ssl;
}

}  // namespace

void TlsStream::Free::operator()(SSL* ssl) const { ::SSL_free(ssl); }
void TlsStream::Free::operator()(BIO* bio) const { ::BIO_free(bio); }

TlsStream::TlsStream(Socket& socket, Side side, const JobKey::Digest& key)
    : socket_(socket), key_(key), ssl_(new_connection()) {
  BIO* inner = nullptr;
  BIO* outer = nullptr;
  if (::BIO_new_bio_pair(&inner, kBufferBytes, &outer, kBufferBytes) != 1) throw_tls_error();
  wire_.reset(outer);
  ::SSL_set_bio(ssl_.get(), inner, inner);
  SSL_set_app_data(ssl_.get(), key_.data());
  if (side == Side::dialler) {
    ::SSL_set_psk_use_session_callback(ssl_.get(), offer_key);
    ::SSL_set_connect_state(ssl_.get());
  } else {
    ::SSL_set_psk_find_session_callback(ssl_.get(), find_key);
    ::SSL_set_accept_state(ssl_.get());
  }
}

TlsStream::~TlsStream() = default;

bool TlsStream::feed(int result) {
  if (::SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ) throw_tls_error();
  char* space = nullptr;
  const int room = ::BIO_nwrite0(wire_.get(), &space);
  expect(room > 0, "OpenSSL has used its input before it asks for more");
  const std::size_t count =
      socket_.read(std::as_writable_bytes(std::span(space, static_cast<std::size_t>(room))));
  if (count > 0) ::BIO_nwrite(wire_.get(), &space, static_cast<int>(count));
  return count > 0;
}

bool TlsStream::establish() {
  ::ERR_clear_error();
  int result = ::SSL_do_handshake(ssl_.get());
  while (result != 1 && feed(result)) result = ::SSL_do_handshake(ssl_.get());
  // A server may ignore the offered key and show any certificate instead.
  if (result == 1 && ::SSL_session_reused(ssl_.get()) != 1) {
    throw Error("TLS failed: the peer did not use the job's key");
  }
  return result == 1;
}

std::size_t TlsStream::read(std::span<std::byte> into) {
  ::ERR_clear_error();
  std::size_t count = 0;
  while (::SSL_read_ex(ssl_.get(), into.data(), into.size(), &count) != 1) {
    if (!feed(0)) return 0;
  }
  return count;
}

std::size_t TlsStream::encrypt(std::span<const std::byte> bytes) {
  std::size_t taken = 0;
  // Only records that surely fit are begun, so OpenSSL never holds half of one.
  while (taken < bytes.size() && ::BIO_ctrl_get_write_guarantee(::SSL_get_wbio(ssl_.get())) >=
                                     kRecordBytes + kRecordOverhead) {
    if (bytes_under_key_ >= kBytesPerKey) {
      if (::SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) != 1) throw_tls_error();
      bytes_under_key_ = 0;
    }
    const auto record = bytes.subspan(taken, std::min(kRecordBytes, bytes.size() - taken));
    std::size_t count = 0;
    if (::SSL_write_ex(ssl_.get(), record.data(), record.size(), &count) != 1) throw_tls_error();
    taken += count;
    bytes_under_key_ += count;
  }
  return taken;
}

std::size_t TlsStream::write(std::span<const iovec> parts, std::span<const int> descriptors) {
  expect(descriptors.empty(), "descriptors stay within a host");
  if (!flush()) return 0;
  std::size_t taken = 0;
  for (const iovec& part : parts) {
    const std::size_t count = encrypt({static_cast<const std::byte*>(part.iov_base), part.iov_len});
    taken += count;
    if (count < part.iov_len) break;
  }
  return taken;
}

bool TlsStream::flush() {
  while (::BIO_ctrl_pending(wire_.get()) > 0) {
    char* start = nullptr;
    const auto size = static_cast<std::size_t>(::BIO_nread0(wire_.get(), &start));
    const std::size_t count = socket_.write(std::as_bytes(std::span(start, size)));
    if (count > 0) ::BIO_nread(wire_.get(), &start, static_cast<int>(count));
    if (count < size) return false;
  }
  return true;
}

}  // namespace holdfast
