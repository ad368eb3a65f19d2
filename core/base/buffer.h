#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/base/file_descriptor.h"

namespace holdfast {

/// `shared` memory can be mapped by the other processes of the host; `heap` memory cannot.
enum class Memory : std::uint8_t { heap, shared };

/// Floats that start at zero, aligned to 64 bytes at least. Every page is touched on construction,
/// so that no step pays for it. Shared memory has no name: it goes with its last user.
class Buffer {
 public:
  /// Throws Error if the memory cannot be had.
  Buffer(std::size_t count, Memory memory);
  /// Maps another process's buffer, read-only. Throws Error if `file` is not one.
  explicit Buffer(FileDescriptor file);
  /// Floats that `owner` keeps, such as a GPU's, which the host cannot touch.
  Buffer(std::span<float> values, std::shared_ptr<void> owner)
      : owner_(std::move(owner)), values_(values) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  Buffer(Buffer&&) = delete;
  Buffer& operator=(Buffer&&) = delete;
  ~Buffer();

  std::span<float> values() { return values_; }
  std::span<const float> values() const { return values_; }
  /// Empty for heap memory.
  const FileDescriptor& file() const { return file_; }

 private:
  void map(std::size_t count, int protection);

  FileDescriptor file_;
  std::shared_ptr<void> owner_;
  std::span<float> values_;
};

/// A part of a buffer, which it keeps alive. The empty payload has no buffer.
struct Payload {
  std::shared_ptr<const Buffer> buffer;
  std::size_t offset = 0;
  std::size_t count = 0;

  static Payload whole(std::shared_ptr<const Buffer> buffer) {
    const std::size_t count = buffer->values().size();
    return {.buffer = std::move(buffer), .offset = 0, .count = count};
  }

  bool empty() const { return count == 0; }
  std::span<const float> values() const {
    return empty() ? std::span<const float>() : buffer->values().subspan(offset, count);
  }
};

/// Buffers of one size. One is free again when nobody else holds a pointer to it, so a steady loop
/// allocates nothing. The pool and all those pointers belong to one thread.
class BufferPool {
 public:
  using Maker = std::function<std::shared_ptr<Buffer>()>;

  explicit BufferPool(Maker make) : make_(std::move(make)) {}
  BufferPool(std::size_t count, Memory memory)
      : make_([=] { return std::make_shared<Buffer>(count, memory); }) {}

  /// A free buffer with whatever it last held, or a new one.
  std::shared_ptr<Buffer> take();
  /// A free buffer, or null, for a caller that would rather make one on another thread and `add`
  /// it.
  std::shared_ptr<Buffer> take_free();
  /// A new buffer that is not in the pool yet. For any thread.
  std::shared_ptr<Buffer> make() const { return make_(); }
  void add(std::shared_ptr<Buffer> buffer) { buffers_.push_back(std::move(buffer)); }
  /// Grows the pool to `buffers` now, rather than in the middle of a step.
  void reserve(std::size_t buffers);

 private:
  Maker make_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

/// A BufferPool for payloads whose size varies. A buffer that is too small is replaced, so the pool
/// has no more buffers than were ever in use at once.
class ElasticPool {
 public:
  using Maker = std::function<std::shared_ptr<Buffer>(std::size_t count)>;

  explicit ElasticPool(Maker make) : make_(std::move(make)) {}
  explicit ElasticPool(Memory memory)
      : make_([=](std::size_t count) { return std::make_shared<Buffer>(count, memory); }) {}

  /// A free buffer of at least `count` floats.
  std::shared_ptr<Buffer> take(std::size_t count);

 private:
  Maker make_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

}  // namespace holdfast
