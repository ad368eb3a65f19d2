#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "core/base/buffer.h"
#include "core/base/error.h"

namespace holdfast {

/// A shard's gradient, in the pieces in which it arrived. A backward pass finishes the end of the
/// flat vector first, so each piece lies before the last one.
class Pieces {
 public:
  static constexpr std::size_t kMost = 8;

  Pieces() = default;
  explicit Pieces(Payload whole) { prepend(std::move(whole)); }

  void prepend(Payload piece) {
    if (piece.empty()) return;
    expect(used_ < kMost, "a gradient has few pieces");
    count_ += piece.count;
    pieces_[used_++] = std::move(piece);
  }

  bool empty() const { return count_ == 0; }
  std::size_t count() const { return count_; }

  /// A run that lies within one piece, as each block does.
  std::span<const float> run(std::size_t offset, std::size_t count) const {
    std::size_t index = used_ - 1;
    for (; offset >= pieces_[index].count; --index) offset -= pieces_[index].count;
    expect(offset + count <= pieces_[index].count, "pieces end where blocks do");
    return pieces_[index].values().subspan(offset, count);
  }

 private:
  std::array<Payload, kMost> pieces_;
  std::size_t used_ = 0;
  std::size_t count_ = 0;
};

}  // namespace holdfast
