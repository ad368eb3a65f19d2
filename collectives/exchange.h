#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/net/runtime.h"
#include "core/protocol/codec.h"

namespace holdfast {

/// Who takes part in an exchange. All members are given the same roster, but for `self`.
struct Roster {
  struct Member {
    /// Among the job's workers.
    std::uint32_t index = 0;
    Incarnation incarnation = Incarnation::none;
    Address address;
  };
  /// Whom a member reaches over MPI, through its supervisor. It dials the others.
  enum class Mpi : std::uint8_t { nobody, other_hosts, everybody };

  ExchangeId id = ExchangeId::none;
  /// By rank. There are none for a worker that is left out.
  std::vector<Member> members;
  std::size_t self = 0;
  Mpi mpi = Mpi::nobody;
  /// Every member has a GPU of its own.
  bool uses_nccl = false;
};

struct ExchangeBlock {
  BlockLabel label;
  Payload values;
};

/// The blocks for each member, by rank.
using Round = std::vector<std::vector<ExchangeBlock>>;

enum class RoundState : std::uint8_t { under_way, over, failed };

struct ExchangeFailure {
  std::string why;
  bool is_of_mpi = false;
};

/// One worker's end of the exchange between workers. It only copies, so whatever is computed from
/// its blocks has the same bytes on every transport. No call blocks, and all are for the node's
/// thread, whose events its owner passes on.
///
/// In a round every member sends blocks to every member, and it begins the next only when it has
/// everyone's. Values are read where they lie. So what came in a round must be used before the next
/// is begun, and what was sent may be overwritten once the next is over.
///
/// A round may be over for one member and fail for another, but one that is over is right. An
/// exchange that has failed stays so until it joins another roster.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// Gives up the rounds of the last roster, whose id was lower. It waits for nobody.
  virtual void join(Roster roster) = 0;
  virtual const Roster& roster() const = 0;

  /// The last round must be over. The values are in the memory of the exchange's VectorMath, as of
  /// its calls so far. A member that is given no block gets an empty one.
  virtual void begin(Round round, Instant deadline) = 0;
  /// The state of the round that was begun last; `over` before the first.
  virtual RoundState poll() = 0;
  /// For a round that is over: what `member` has sent this one, in its order.
  virtual std::span<const ExchangeBlock> from(std::size_t member) const = 0;

  /// Fails the round under way and all later ones. The other members are not told.
  virtual void abort(std::string why) = 0;
  /// The first cause, once `poll` has returned `failed`.
  virtual const ExchangeFailure& failure() const = 0;

  /// The node's events. Links and messages that are not the exchange's are ignored.
  virtual void received(LinkId link, Message message, Payload payload) = 0;
  virtual void closed(LinkId link, std::string_view why) = 0;
  virtual void on_tick() = 0;

  /// Fills in what it knows of its rounds, its peers and its transports.
  virtual void describe(GroupReport& report) const = 0;

  std::size_t members() const { return roster().members.size(); }
  std::size_t rank() const { return roster().self; }
};

}  // namespace holdfast
