#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"

namespace holdfast {

/// A member's place in its group, from 0.
enum class GroupRank : std::uint32_t {};

constexpr std::size_t index_of(GroupRank rank) { return static_cast<std::size_t>(rank); }
constexpr GroupRank rank_at(std::size_t index) { return static_cast<GroupRank>(index); }

/// Tells a group from those before and after it. A job never uses one twice.
enum class GroupId : std::uint64_t {};

/// Who is in a group. All members are given the same, but for `self`.
struct Roster {
  GroupId id{};
  /// What errors call the members, by rank: "worker 3".
  std::vector<std::string> names;
  GroupRank self{};

  std::size_t size() const { return names.size(); }
};

/// A collective call failed, and its group is of no more use.
class CollectiveError : public Error {
 public:
  explicit CollectiveError(const std::string& message, std::optional<GroupRank> peer = std::nullopt)
      : Error(message), peer_(peer) {}

  /// The member that was lost or waited for, where that is known. The message names it too.
  std::optional<GroupRank> peer() const { return peer_; }

 private:
  std::optional<GroupRank> peer_;
};

/// The part of `values` that belongs to `rank`: one of `ranks` runs, equal to within one value.
template <class Value>
std::span<Value> share_of(std::span<Value> values, GroupRank rank, std::size_t ranks) {
  const std::size_t begin = values.size() * index_of(rank) / ranks;
  return values.subspan(begin, (values.size() * (index_of(rank) + 1) / ranks) - begin);
}

/// One member's end of a group; docs/collectives.md compares the back ends. Making one waits for
/// nobody: the first call does.
///
/// All members make the same calls in the same order, each from one thread at a time. A call
/// blocks, and throws CollectiveError at its deadline, on `abort`, or when a member is known to be
/// lost. Its output is then garbage and every later call throws the same, so the survivors make a
/// new group. A call may fail on one member and succeed on another, but one that returns is right,
/// and once it has ended either way nobody touches the memory that it was given.
class Communicator {
 public:
  /// A run of floats for, or from, each member, by rank.
  using Runs = std::span<const std::span<const float>>;

  virtual ~Communicator() = default;

  virtual const Roster& roster() const = 0;

  /// Gives everyone the `values` of `root`.
  virtual void broadcast(std::span<float> values, GroupRank root, Instant deadline) = 0;
  /// Leaves the sum over all members in this member's `share_of(values)`; the rest is garbage.
  virtual void reduce_scatter(std::span<float> values, Instant deadline) = 0;
  /// Fills `values` from each member's own `share_of(values)`.
  virtual void all_gather(std::span<float> values, Instant deadline) = 0;
  /// Leaves everyone with the same bytes: the sum over all members.
  virtual void all_reduce(std::span<float> values, Instant deadline) = 0;

  /// Sends each member its run, and returns those that were sent to this one, for a caller who adds
  /// in an order of its own. Runs have any sizes, which the receiver need not know, and keep their
  /// bits. The result lasts until the next call; its own entry is `runs[self]` itself. Nobody
  /// returns before everybody has called.
  virtual Runs exchange(Runs runs, Instant deadline) = 0;

  /// Fails the call under way, and all later ones, with `why`. For any thread; it does not block.
  virtual void abort(std::string_view why) = 0;
};

}  // namespace holdfast
