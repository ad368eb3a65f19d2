#include "allreduce/piecewise_exchange.h"

#include <algorithm>
#include <array>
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
/// A whole cache line, so that what follows stays aligned.
constexpr std::size_t kHeadFloats = 16;

/// What goes to one member in one call.
struct Piece {
  std::array<float, kHeadFloats> head{};
  /// The head comes first.
  std::vector<std::span<const float>> parts;
};

std::size_t floats_in(const PiecewiseExchange::Stream& stream) {
  std::size_t floats = 0;
  for (const std::span<const float> part : stream) floats += part.size();
  return floats;
}

void cut_piece(PiecewiseExchange::Stream& stream, std::size_t most, std::size_t longest,
               Piece& piece) {
  const PieceHead head{.floats = floats_in(stream), .longest = longest};
  std::memcpy(piece.head.data(), &head, sizeof head);
  piece.parts.assign(1, piece.head);
  while (!stream.empty() && most > 0) {
    std::span<const float>& part = stream.front();
    const std::size_t taken = std::min(most, part.size());
    piece.parts.push_back(part.first(taken));
    most -= taken;
    part = part.subspan(taken);
    if (part.empty()) stream.pop_front();
  }
}

/// All zeros for this member's own, which is empty. So is the body.
PieceHead head_of(const Payload& piece) {
  PieceHead head;
  if (piece.empty()) return head;
  expect(piece.count >= kHeadFloats, "a piece has a head");
  std::memcpy(static_cast<void*>(&head), piece.values().data(), sizeof head);
  return head;
}

Payload body_of(const Payload& piece) {
  if (piece.empty()) return {};
  return {piece.buffer, piece.offset + kHeadFloats, piece.count - kHeadFloats};
}

/// Of the streams that begin with these pieces.
std::size_t floats_in_all(std::span<const Payload> pieces) {
  std::size_t floats = 0;
  for (const Payload& piece : pieces) floats += head_of(piece).floats;
  return floats;
}

bool is_private(const Payload& piece) { return !piece.empty() && !piece.buffer->file(); }

}  // namespace

std::vector<Payload> PiecewiseExchange::exchange(ForwardingGroup& group, std::span<Stream> streams,
                                                 Instant deadline) {
  const std::size_t most = kMostFloats / streams.size();
  std::vector<Piece> pieces(streams.size());
  std::vector<Communicator::Runs> parts(streams.size());
  std::vector<Payload> results;
  std::size_t total = 0;
  for (bool has_more = true; has_more;) {
    const std::size_t longest = floats_in(*std::ranges::max_element(streams, {}, floats_in));
    for (std::size_t to = 0; to < streams.size(); ++to) {
      cut_piece(streams[to], most, longest, pieces[to]);
      parts[to] = pieces[to].parts;
    }
    const std::span<const Payload> received = group.forward(parts, deadline);
    has_more = longest > most || std::ranges::any_of(received, [&](const Payload& piece) {
                 return head_of(piece).longest > most;
               });
    if (results.empty()) {
      total = floats_in_all(received);
      drop_if_oversized(total);
      if (!has_more && std::ranges::none_of(received, is_private)) {
        std::ranges::transform(received, std::back_inserter(results), body_of);
        break;
      }
      results = room_for(received);
    }
    for (std::size_t from = 0; from < received.size(); ++from) {
      const Payload body = body_of(received[from]);
      Payload& result = results[from];
      const std::size_t end = result.offset + result.count;
      const std::size_t limit = from + 1 < results.size() ? results[from + 1].offset : total;
      expect(end + body.count <= limit, "a stream is as long as its head says");
      copy_floats(body.values(), buffer_->values().subspan(end));
      result.count += body.count;
    }
  }
  return results;
}

// A buffer that held a whole state is given back at the first round of gradients. Rounds of a few
// words alternate with those, and say nothing of what is needed.
void PiecewiseExchange::drop_if_oversized(std::size_t floats) {
  if (buffer_ && floats > kMostFloats / 4 && buffer_->values().size() > 4 * floats) buffer_.reset();
}

std::vector<Payload> PiecewiseExchange::room_for(std::span<const Payload> pieces) {
  const std::size_t floats = floats_in_all(pieces);
  if (!buffer_ || buffer_->values().size() < floats) {
    buffer_.reset();
    buffer_ = std::make_shared<Buffer>(floats + (floats / 8) + 1, Memory::shared);
  }
  std::vector<Payload> rooms;
  rooms.reserve(pieces.size());
  std::size_t offset = 0;
  for (const Payload& piece : pieces) {
    rooms.push_back({.buffer = buffer_, .offset = offset});
    offset += head_of(piece).floats;
  }
  return rooms;
}

}  // namespace holdfast
