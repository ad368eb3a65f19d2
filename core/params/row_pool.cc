#include "core/params/row_pool.h"

#include <bit>
#include <cstring>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr std::size_t kChunkFloats = std::size_t{8} << 20U;

}  // namespace

RowPool::RowPool(std::size_t stride)
    : stride_(stride), chunk_bits_(static_cast<unsigned>(std::bit_width(kChunkFloats / stride))) {}

RowPool::Number RowPool::take() {
  if (released_ > 0) {
    --released_;
    const Number row = last_released_;
    std::memcpy(&last_released_, (*this)[row].data(), sizeof(Number));
    return row;
  }
  if (made_ == kMostRows) throw Error("a table has 2^31 rows on one server; add servers");
  if (made_ >> chunk_bits_ == chunks_.size()) {
    const std::size_t bytes = (stride_ * sizeof(float)) << chunk_bits_;
    chunks_.emplace_back(bytes, bytes);
  }
  return static_cast<Number>(made_++);
}

void RowPool::release(Number row) {
  std::memcpy((*this)[row].data(), &last_released_, sizeof(Number));
  last_released_ = row;
  ++released_;
}

}  // namespace holdfast
