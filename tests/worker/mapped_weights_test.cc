#include "worker/mapped_weights.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace holdfast::weights_window_test {
namespace {

std::shared_ptr<Buffer> filled(std::size_t count, Memory memory, float value) {
  auto buffer = std::make_shared<Buffer>(count, memory);
  std::ranges::fill(buffer->values(), value);
  return buffer;
}

TEST(MappedWeights, ShowsSharedShardsInPlace) {
  const std::size_t page = ::getpagesize() / sizeof(float);
  const auto first = filled(page, Memory::shared, 1);
  const auto second = filled(16, Memory::shared, 2);
  MappedWeights window(page + 16);
  const auto shown =
      window.show(std::array{Payload::whole(first), Payload{}, Payload::whole(second)});
  second->values()[15] = 3;
  EXPECT_EQ(shown[page - 1], 1);
  EXPECT_EQ(shown[page], 2);
  EXPECT_EQ(shown.back(), 3);

  const auto newer = filled(page, Memory::shared, 4);
  EXPECT_EQ(window.show(std::array{Payload::whole(newer), Payload{}, Payload::whole(second)})[0],
            4);
}

TEST(MappedWeights, CopiesShardsThatCannotBeMapped) {
  MappedWeights window(3);
  for (const Memory memory : {Memory::heap, Memory::shared}) {
    const auto shown = window.show(
        std::array{Payload::whole(filled(2, memory, 1)), Payload::whole(filled(1, memory, 2))});
    EXPECT_EQ(std::vector(shown.begin(), shown.end()), (std::vector<float>{1, 1, 2}));
  }
}

}  // namespace
}  // namespace holdfast::weights_window_test
