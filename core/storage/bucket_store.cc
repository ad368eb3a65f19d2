#include "core/storage/bucket_store.h"

#include <fmt/core.h>

#include <array>

#include "core/base/error.h"
#include "core/storage/draft.h"
#include "core/storage/outage.h"
#include "core/storage/unavailable.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostBytesBehind = std::size_t{1} << 20U;
constexpr Duration kLastFlush = std::chrono::seconds(3);

}  // namespace

BucketStore::BucketStore(BucketUrl url, CloudEnvironment environment, Use use)
    : url_(std::move(url)),
      environment_(std::move(environment)),
      lease_length_(environment_.seconds("HOLDFAST_LEASE_SECONDS", 3, 10)),
      bucket_(open_bucket(url_, environment_,
                          use == Use::files ? HttpLimits::of(environment_)
                                            : HttpLimits{.stall = lease_length_ / 5,
                                                         .timeout = lease_length_ * 2 / 5})),
      behind_([this](const std::string& name,
                     const WriteBehind::Change& change) { apply(name, change); },
              kRewriteEvery) {}

BucketStore::~BucketStore() {
  behind_.flush(kLastFlush);
  bucket_->cancel();
}

std::string BucketStore::key_of(std::string_view name) const {
  return name.empty() ? url_.key : prefix_of(url_.key) + std::string(name);
}

std::string BucketStore::settled_key(std::string_view name) const {
  behind_.settle(name);
  return key_of(name);
}

std::string BucketStore::locate(std::string_view name) const {
  return bucket_->locate(key_of(name));
}

void BucketStore::write(std::string_view name, std::span<const Bytes> parts,
                        Durability durability) {
  if (durability == Durability::synced || total_size(parts) > kMostBytesBehind) {
    behind_.discard(name);
    bucket_->put(key_of(name), parts);
    return;
  }
  std::string text;
  for (const Bytes part : parts)
    text.append(reinterpret_cast<const char*>(part.data()), part.size());
  behind_.replace(name, std::move(text));
}

std::unique_ptr<Upload> BucketStore::begin_write(std::string_view name) {
  behind_.discard(name);
  return bucket_->begin_put(key_of(name));
}

std::unique_ptr<ReadableFile> BucketStore::open(std::string_view name) const {
  return bucket_->open(settled_key(name));
}

void BucketStore::append(std::string_view name, std::string_view lines) {
  behind_.append(name, lines);
}

void BucketStore::apply(const std::string& name, const WriteBehind::Change& change) {
  if (change.text) {
    bucket_->put(key_of(name), std::array{bytes_of(*change.text), bytes_of(change.lines)});
  } else {
    logs_.try_emplace(name, *bucket_, key_of(name)).first->second.append(change.lines);
  }
}

void BucketStore::flush(Duration timeout) { behind_.flush(timeout); }

std::optional<std::uint64_t> BucketStore::size(std::string_view name) const {
  const std::optional<ObjectInfo> info = bucket_->stat(settled_key(name));
  if (!info) return std::nullopt;
  return info->size;
}

std::optional<std::string> BucketStore::read_text(std::string_view name) const {
  return bucket_->get(settled_key(name));
}

void BucketStore::read(std::string_view name, std::uint64_t offset,
                       std::span<std::byte> into) const {
  try {
    if (bucket_->read(settled_key(name), "", offset, into)) return;
  } catch (const Refused& refusal) {
    throw Unavailable(refusal.what());
  }
  throw Error(fmt::format("cannot read {}: there is no such object", locate(name)));
}

std::vector<std::string> BucketStore::list(std::string_view folder) const {
  std::vector<std::string> names;
  for (FileEntry& entry : bucket_->list(prefix_of(settled_key(folder)), Bucket::Depth::one_level)) {
    names.push_back(std::move(entry.name));
  }
  return names;
}

void BucketStore::remove(std::string_view name) {
  behind_.discard(name);
  const std::string key = key_of(name);
  if (!key.empty()) bucket_->remove(key);
  const std::string prefix = prefix_of(key);
  for (const FileEntry& entry : bucket_->list(prefix, Bucket::Depth::all_levels)) {
    bucket_->remove(prefix + entry.name);
  }
}

void BucketStore::check_usable() const {
  try {
    bucket_->has_any(prefix_of(url_.key));
  } catch (const Error& error) {
    pass_on_outage(error);
    throw InputError(error.what());
  }
}

bool BucketStore::create(std::string_view name, std::string_view text) {
  // An attempt whose answer was lost may have got through.
  return bucket_->put_if(key_of(name), text, "") || read_text(name) == text;
}

void BucketStore::rewrite(std::string_view name, std::string_view text) {
  write_text(name, text, Durability::synced);
}

std::optional<Duration> BucketStore::age(std::string_view name) const {
  return bucket_->stat(key_of(name)).value_or(ObjectInfo{}).age;
}

std::string BucketStore::secret(std::string_view name) {
  std::optional<std::string> text = read_text(name);
  if (!text) {
    bucket_->put_if(key_of(name), random_hex(32) + "\n", "");
    text = read_text(name);
  }
  std::string secret = text.value_or("");
  secret.erase(secret.find_last_not_of(" \t\r\n") + 1);
  if (secret.empty()) {
    throw Error(fmt::format("{} is empty: remove it, and a new secret is made", locate(name)));
  }
  return secret;
}

Log BucketStore::appender(std::string_view name) {
  return [this, file = std::string(name)](std::string_view lines) {
    try {
      behind_.append(file, lines);
    } catch (const std::exception&) {
      return;  // A bucket that fails is reported by the writes that matter.
    }
  };
}

}  // namespace holdfast
