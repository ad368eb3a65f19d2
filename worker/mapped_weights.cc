#include "worker/mapped_weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/base/error.h"

namespace holdfast {
namespace {

bool can_map(std::span<const Payload> shards) {
  const std::size_t page_floats = static_cast<std::size_t>(::getpagesize()) / sizeof(float);
  std::size_t start = 0;
  for (const Payload& shard : shards) {
    if (shard.empty()) continue;
    if (!shard.buffer->file() || shard.offset != 0 || start % page_floats != 0) return false;
    start += shard.count;
  }
  return true;
}

// Compares without locking, which would disturb the count that a BufferPool reads.
bool is_same(const std::weak_ptr<const Buffer>& a, const std::shared_ptr<const Buffer>& b) {
  return !a.owner_before(b) && !b.owner_before(a);
}

}  // namespace

MappedWeights::~MappedWeights() {
  if (reserved_ != nullptr) ::munmap(reserved_, floats_ * sizeof(float));
}

std::span<const float> MappedWeights::show(std::span<const Payload> shards) {
  for (const Payload& shard : shards) {
    if (shard.count == floats_) return shard.values();
  }
  if (can_map(shards)) return map(shards);
  copy_.clear();
  for (const Payload& shard : shards) {
    copy_.insert(copy_.end(), shard.values().begin(), shard.values().end());
  }
  return copy_;
}

std::span<const float> MappedWeights::map(std::span<const Payload> shards) {
  if (reserved_ == nullptr) {
    void* start = ::mmap(nullptr, floats_ * sizeof(float), PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw Error(with_errno("cannot reserve addresses for the weights"));
    reserved_ = static_cast<float*>(start);
  }
  if (mapped_.size() != shards.size()) mapped_.assign(shards.size(), {});
  float* place = reserved_;
  for (std::size_t index = 0; index < shards.size(); ++index) {
    const Payload& shard = shards[index];
    if (!shard.empty() && !is_same(mapped_[index], shard.buffer)) {
      if (::mmap(place, shard.count * sizeof(float), PROT_READ,
                 MAP_SHARED | MAP_FIXED | MAP_POPULATE, shard.buffer->file().get(),
                 0) == MAP_FAILED) {
        throw Error(with_errno("cannot map a server's weights"));
      }
      mapped_[index] = shard.buffer;
    }
    place += shard.count;
  }
  return {reserved_, floats_};
}

}  // namespace holdfast
