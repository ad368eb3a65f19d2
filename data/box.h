#pragma once

#include <algorithm>
#include <cstdint>

namespace holdfast {

/// A rectangle, in shares of an image's height and width from its top left corner.
struct Box {
  float top = 0;
  float left = 0;
  float bottom = 1;
  float right = 1;

  float height() const { return bottom - top; }
  float width() const { return right - left; }
  /// 0 if it is turned inside out.
  float area() const { return std::max(height(), 0.0F) * std::max(width(), 0.0F); }

  bool operator==(const Box&) const = default;
};

inline Box intersection(const Box& a, const Box& b) {
  return {std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
          std::min(a.right, b.right)};
}

/// Intersection over union.
inline float overlap(const Box& a, const Box& b) {
  const float shared = intersection(a, b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// Where a box of an image lies in a picture that shows that image at `frame`.
inline Box into_frame(const Box& box, const Box& frame) {
  return {frame.top + (box.top * frame.height()), frame.left + (box.left * frame.width()),
          frame.top + (box.bottom * frame.height()), frame.left + (box.right * frame.width())};
}

/// The inverse of `into_frame`.
inline Box out_of_frame(const Box& box, const Box& frame) {
  return {(box.top - frame.top) / frame.height(), (box.left - frame.left) / frame.width(),
          (box.bottom - frame.top) / frame.height(), (box.right - frame.left) / frame.width()};
}

/// An object that the data marks in an image.
struct LabelledBox {
  Box box;
  /// From 0. The background is no class.
  std::uint32_t label = 0;
  /// It marks many objects at once. Finding them is neither taught nor scored.
  bool is_crowd = false;

  bool operator==(const LabelledBox&) const = default;
};

}  // namespace holdfast
