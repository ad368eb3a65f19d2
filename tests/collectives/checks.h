#pragma once

#include <cstdint>
#include <stdexcept>

#include "collectives/communicator.h"

// What one member checks of a call. Each computes everybody's input from `seed`, throws WrongResult
// if the output is not right, and overwrites the memory that it gave to a call that fails.

namespace holdfast {

class WrongResult : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

struct CallCheck {
  Communicator& group;
  std::size_t count = 0;
  std::uint64_t seed = 0;
  Instant deadline;

  void broadcast(GroupRank root) const;
  void all_gather() const;
  /// Of runs of all sizes up to `count`, with all kinds of bits, and then of the result itself.
  void exchange() const;
  /// Both add whole numbers, whose sum is the same in any order.
  void reduce_scatter() const;
  void all_reduce() const;
  /// Of numbers whose sum shows the order. All members get the same bytes.
  void rounded_sum(bool is_in_rank_order) const;
};

}  // namespace holdfast
