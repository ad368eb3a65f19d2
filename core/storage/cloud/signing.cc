#include "core/storage/cloud/signing.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/base/error.h"

namespace holdfast {
namespace {

using Digest = std::array<unsigned char, 32>;
using DigestContext = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

const unsigned char* octets(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string to_hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256_hex(std::span<const Bytes> parts) {
  const DigestContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool is_ok = context && EVP_DigestInit(context.get(), EVP_sha256()) == 1;
  for (const Bytes part : parts) {
    is_ok = is_ok && EVP_DigestUpdate(context.get(), part.data(), part.size()) == 1;
  }
  Digest digest{};
  if (!is_ok || EVP_DigestFinal(context.get(), digest.data(), nullptr) != 1) {
    throw Error("OpenSSL cannot compute SHA-256");
  }
  return to_hex(digest);
}

Digest hmac(Bytes key, std::string_view text) {
  Digest digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), octets(bytes_of(text)),
           text.size(), digest.data(), nullptr) == nullptr) {
    throw Error("OpenSSL cannot compute HMAC-SHA-256");
  }
  return digest;
}

std::string base64url(Bytes bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), octets(bytes),
                              static_cast<int>(bytes.size())));
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

int no_password(char* /*into*/, int /*size*/, int /*is_writing*/, void* /*context*/) { return -1; }

}  // namespace

void sign_for_s3(HttpRequest& request, const AwsKey& key, std::string_view region, WallTime now) {
  std::string_view target = request.url;
  target.remove_prefix(target.find("//") + 2);
  const std::string_view host = target.substr(0, target.find('/'));
  target.remove_prefix(host.size());
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));

  const std::string time =
      fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(std::time_t{now.time_since_epoch().count()}));
  const std::string payload = sha256_hex(request.body);
  request.headers["host"] = host;
  request.headers["x-amz-date"] = time;
  request.headers["x-amz-content-sha256"] = payload;
  if (!key.session_token.empty()) request.headers["x-amz-security-token"] = key.session_token;

  std::string lines;
  std::string names;
  for (const auto& [name, value] : request.headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, path, query, lines, names, payload);
  const std::string day = time.substr(0, time.find('T'));
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, region);
  const std::string statement = fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope,
                                            sha256_hex(std::array{bytes_of(canonical)}));
  Digest chain = hmac(bytes_of("AWS4" + key.secret), day);
  for (const std::string_view link :
       std::array<std::string_view, 4>{region, "s3", "aws4_request", statement}) {
    chain = hmac(std::as_bytes(std::span(chain)), link);
  }
  request.headers["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", key.id,
                  scope, names, to_hex(chain));
}

std::optional<std::string> signed_jwt(std::string_view header, std::string_view claims,
                                      std::string_view pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      source ? PEM_read_bio_PrivateKey(source.get(), nullptr, no_password, nullptr) : nullptr,
      EVP_PKEY_free);
  if (!key || EVP_PKEY_is_a(key.get(), "RSA") != 1) return std::nullopt;

  const std::string text = base64url(bytes_of(header)) + "." + base64url(bytes_of(claims));
  std::vector<unsigned char> signature(EVP_PKEY_get_size(key.get()));
  std::size_t size = signature.size();
  const DigestContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!context ||
      EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), signature.data(), &size, octets(bytes_of(text)), text.size()) !=
          1) {
    return std::nullopt;
  }
  return text + "." + base64url(std::as_bytes(std::span(signature).first(size)));
}

}  // namespace holdfast
