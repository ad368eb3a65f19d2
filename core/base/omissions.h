#pragma once

#include <cstdint>

namespace holdfast {

/// What was read, and gave the model nothing.
struct Omissions {
  /// Records, by a feature's `on_missing`.
  std::uint64_t missing = 0;
  /// Records, by `data.max_bad_records`.
  std::uint64_t damaged = 0;
  /// Left out of their examples.
  std::uint64_t boxes_without_area = 0;
  /// They stay examples, of the background alone.
  std::uint64_t images_without_boxes = 0;

  /// The records that gave no example.
  std::uint64_t total() const { return missing + damaged; }
  Omissions& operator+=(const Omissions& other) {
    missing += other.missing;
    damaged += other.damaged;
    boxes_without_area += other.boxes_without_area;
    images_without_boxes += other.images_without_boxes;
    return *this;
  }
};

}  // namespace holdfast
