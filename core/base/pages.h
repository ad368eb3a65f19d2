#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace holdfast {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;

/// Zeroed memory straight from the kernel. It costs nothing until it is touched, and all of it goes
/// back with this object, which the heap does not promise.
class Pages {
 public:
  Pages() = default;
  /// The first `dense_bytes` are expected to fill up, and get huge pages where the system has them.
  /// Throws Error.
  Pages(std::size_t bytes, std::size_t dense_bytes);
  Pages(Pages&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Pages();

  /// `T` is a plain type for which zero bytes are a value.
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace holdfast
