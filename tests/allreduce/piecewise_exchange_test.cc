#include "allreduce/piecewise_exchange.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "base/copy.h"

namespace holdfast {
namespace {

constexpr std::size_t kMembers = 4;
/// The most that goes to one of them in a call.
constexpr std::size_t kPiece = std::size_t{1} << 20U;

/// Rank 0 of a group whose other members send back what they get.
class EchoingGroup final : public ForwardingGroup {
 public:
  explicit EchoingGroup(Memory memory)
      : ForwardingGroup({.names = std::vector<std::string>(kMembers)}, Memory::heap),
        memory_(memory) {}

  std::span<const Payload> forward(std::span<const Runs> parts, Instant /*deadline*/) override {
    ++calls;
    for (std::size_t rank = 1; rank < kMembers; ++rank) {
      std::vector<float> run;
      for (const auto part : parts[rank]) run.insert(run.end(), part.begin(), part.end());
      const auto buffer = std::make_shared<Buffer>(1 + run.size(), memory_);
      copy_floats(run, buffer->values().subspan(1));
      echoes.at(rank) = {buffer, 1, run.size()};
    }
    return echoes;
  }

  std::size_t calls = 0;
  std::vector<Payload> echoes{kMembers};

 private:
  void swap(std::span<const Payload> /*sent*/, std::span<std::span<const float>> /*received*/,
            Instant /*deadline*/) override {}

  Memory memory_;
};

/// Sends rank 1 `longest` floats in two parts, rank 2 a few and rank 3 none.
std::vector<Payload> expect_echo(PiecewiseExchange& exchange, EchoingGroup& group,
                                 std::size_t longest) {
  std::vector<float> values(longest);
  std::iota(values.begin(), values.end(), 0.0F);
  const std::span<const float> all = values;
  std::vector<PiecewiseExchange::Stream> streams{
      {}, {all.first(3), all.subspan(3)}, {all.last(5)}, {}};
  const std::vector<Payload> received = exchange.exchange(group, streams, {});
  EXPECT_TRUE(received.at(0).empty() && received.at(3).empty());
  EXPECT_TRUE(std::ranges::equal(received.at(1).values(), all)) << longest;
  EXPECT_TRUE(std::ranges::equal(received.at(2).values(), all.last(5))) << longest;
  EXPECT_TRUE(received.at(1).buffer->file()) << "the worker could not map it";
  return received;
}

TEST(PiecewiseExchange, CarriesStreamsOfAnyLengthIntoSharedMemory) {
  for (const Memory memory : {Memory::shared, Memory::heap}) {
    PiecewiseExchange exchange;
    for (const std::size_t longest : {std::size_t{9}, kPiece, (2 * kPiece) + 1, kPiece + 1}) {
      EchoingGroup group(memory);
      expect_echo(exchange, group, longest);
      EXPECT_EQ(group.calls, (longest + kPiece - 1) / kPiece);
    }
  }
}

TEST(PiecewiseExchange, HandsOnASinglePieceWithoutACopy) {
  PiecewiseExchange exchange;
  EchoingGroup group(Memory::shared);
  const std::vector<Payload> received = expect_echo(exchange, group, kPiece);
  EXPECT_EQ(received.at(1).buffer, group.echoes.at(1).buffer);
}

TEST(PiecewiseExchange, GivesBackTheRoomOfAWholeState) {
  PiecewiseExchange exchange;
  EchoingGroup group(Memory::shared);
  const std::weak_ptr<const Buffer> room = expect_echo(exchange, group, 5 * kPiece).at(1).buffer;
  expect_echo(exchange, group, 9);
  EXPECT_FALSE(room.expired());
  expect_echo(exchange, group, kPiece);
  EXPECT_TRUE(room.expired());
}

}  // namespace
}  // namespace holdfast
