#include "allreduce/piecewise_exchange.h"

#include <algorithm>
#include <cstring>

#include "base/copy.h"

namespace holdfast {
namespace {

/// For all members together, in one call.
constexpr std::size_t kMostFloats = std::size_t{1} << 22U;

/// Begins each piece.
struct PieceHead {
  /// What is left of the sender's stream for this receiver, this piece included.
  std::uint64_t floats = 0;
  /// The same for its longest stream, so that all members make as many calls.
  std::uint64_t longest = 0;
};
constexpr std::size_t kHeadFloats = sizeof(PieceHead) / sizeof(float);

std::size_t floats_in(const PiecewiseExchange::Stream& stream) {
  std::size_t floats = 0;
  for (const std::span<const float> part : stream) floats += part.size();
  return floats;
}

void cut_piece(PiecewiseExchange::Stream& stream, std::size_t most, std::size_t longest,
               std::vector<float>& piece) {
  const PieceHead head{.floats = floats_in(stream), .longest = longest};
  piece.resize(kHeadFloats);
  std::memcpy(piece.data(), &head, sizeof head);
  while (!stream.empty() && most > 0) {
    std::span<const float>& part = stream.front();
    const std::span<const float> taken = part.first(std::min(most, part.size()));
    piece.insert(piece.end(), taken.begin(), taken.end());
    most -= taken.size();
    part = part.subspan(taken.size());
    if (part.empty()) stream.pop_front();
  }
}

PieceHead head_of(std::span<const float> piece) {
  expect(piece.size() >= kHeadFloats, "a piece has a head");
  PieceHead head;
  std::memcpy(static_cast<void*>(&head), piece.data(), sizeof head);
  return head;
}

}  // namespace

Payload PiecewiseExchange::exchange(Communicator& group, std::span<Stream> streams,
                                    Instant deadline) {
  const std::size_t most = kMostFloats / streams.size();
  pieces_.resize(streams.size());
  Payload result;
  // By sender: where its next piece goes.
  std::vector<std::size_t> places;
  for (bool has_more = true; has_more;) {
    const std::size_t longest = floats_in(*std::ranges::max_element(streams, {}, floats_in));
    for (std::size_t to = 0; to < streams.size(); ++to) {
      cut_piece(streams[to], most, longest, pieces_[to]);
    }
    const Communicator::Runs received = group.exchange(
        std::vector<std::span<const float>>(pieces_.begin(), pieces_.end()), deadline);
    if (places.empty()) {
      for (const std::span<const float> piece : received) {
        places.push_back(result.count);
        result.count += head_of(piece).floats;
      }
      result.buffer = room_for(result.count);
    }
    has_more = false;
    for (std::size_t from = 0; from < received.size(); ++from) {
      const std::span<const float> values = received[from].subspan(kHeadFloats);
      expect(places[from] + values.size() <= result.count, "a stream is as long as its head says");
      copy_floats(values, buffer_->values().subspan(places[from]));
      places[from] += values.size();
      has_more |= head_of(received[from]).longest > most;
    }
  }
  return result;
}

// A buffer that held a whole state is given back at the first round of gradients. Rounds of a few
// words alternate with those, and say nothing of what is needed.
std::shared_ptr<Buffer> PiecewiseExchange::room_for(std::size_t floats) {
  const std::size_t size = buffer_ ? buffer_->values().size() : 0;
  const bool is_oversized = floats > kMostFloats / 4 && size > 4 * floats;
  if (!buffer_ || size < floats || is_oversized) {
    buffer_.reset();
    buffer_ = std::make_shared<Buffer>(floats + (floats / 8) + 1, Memory::shared);
  }
  return buffer_;
}

}  // namespace holdfast
