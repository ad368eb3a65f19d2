#include "collectives/mpi_group.h"

#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "collectives/poll_pacer.h"

namespace holdfast {
namespace {

/// Data moves only while MPI is polled, so a transfer that has begun is polled more often.
constexpr Duration kPauseInTransfer = std::chrono::microseconds(50);
/// About what the other member takes to copy a few megabytes.
constexpr Duration kAwakeInTransfer = std::chrono::microseconds(500);

/// A larger payload waits until its receiver is in the round, and an empty message goes in its
/// place. A round that is given up for want of a member then leaves no memory in MPI's hands.
constexpr std::size_t kMostFloatsUnasked = 512;

/// What comes from each member takes a descriptor if it is to be in shared memory.
constexpr std::size_t kMostMembersShared = 64;

int tag_of(GroupId id) {
  int* most = nullptr;
  int is_known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&most), &is_known);
  expect(is_known != 0, "MPI has a largest tag");
  const auto number = static_cast<std::uint64_t>(id);
  if (std::cmp_greater(number, *most)) {
    throw Error(fmt::format("group {} is beyond MPI's largest tag, {}", number, *most));
  }
  return static_cast<int>(number);
}

/// Sends and receives between pairs, because MPI's own collectives do not say whom they wait for,
/// add in an order of their own, and need a communicator that a dead rank must help to make.
class MpiGroup final : public ForwardingGroup {
 public:
  MpiGroup(Roster roster, std::vector<int> world_ranks)
      : ForwardingGroup(std::move(roster), Memory::heap),
        tag_(tag_of(this->roster().id)),
        world_ranks_(std::move(world_ranks)),
        transfers_(world_ranks_.size()),
        forwarded_(world_ranks_.size()) {
    expect(transfers_.size() == this->roster().size(), "each member has a rank in the world");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  }

  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;
  MpiGroup(MpiGroup&&) = delete;
  MpiGroup& operator=(MpiGroup&&) = delete;

  // MPI cannot take back a transfer, and may go on with it if the peer thaws. So its memory stays.
  ~MpiGroup() override {
    for (Transfer& transfer : transfers_) {
      // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): an abort is safer than freeing it.
      if (transfer.is_pending()) new Transfer(std::move(transfer));
    }
  }

  std::span<const Payload> forward(std::span<const Runs> parts, Instant deadline) override {
    exchange_parts(parts, deadline);
    for (std::size_t rank = 0; rank < transfers_.size(); ++rank) {
      const Transfer& transfer = transfers_[rank];
      if (rank == self()) continue;
      forwarded_[rank] = {transfer.incoming, kLabelFloats, transfer.count.value() - kLabelFloats};
    }
    return forwarded_;
  }

 private:
  /// One round with one member.
  struct Transfer {
    Payload outgoing;
    std::shared_ptr<Buffer> incoming;
    bool is_sent = false;
    /// Something of this round has come from the member.
    bool is_present = false;
    /// Nothing until the member's message has been announced.
    std::optional<std::size_t> count;
    MPI_Request sending = MPI_REQUEST_NULL;
    MPI_Request receiving = MPI_REQUEST_NULL;

    bool is_pending() const { return sending != MPI_REQUEST_NULL || receiving != MPI_REQUEST_NULL; }
  };

  void swap(std::span<const Payload> sent, std::span<std::span<const float>> received,
            Instant deadline) override {
    awaited_.clear();
    // Each starts with its neighbour, so that they do not all send to one member first.
    for (std::size_t step = 1; step < sent.size(); ++step) {
      const std::size_t rank = (self() + step) % sent.size();
      begin(rank, sent[rank]);
      awaited_.push_back(rank_at(rank));
    }
    for (PollPacer pacer;;) {
      has_progressed_ = false;
      std::erase_if(awaited_, [this](GroupRank rank) { return poll(index_of(rank)); });
      if (awaited_.empty()) break;
      failure_.throw_if_any();
      if (Instant::clock::now() >= deadline) throw timed_out(awaited_);
      // Each part of a transfer is answered promptly, so a sleep would be most of the wait.
      if (has_progressed_) pacer = {};
      is_transferring() ? pacer.pause(kPauseInTransfer, kAwakeInTransfer) : pacer.pause();
    }
    for (std::size_t rank = 0; rank < received.size(); ++rank) {
      const Transfer& transfer = transfers_[rank];
      if (rank != self()) received[rank] = transfer.incoming->values().first(*transfer.count);
    }
  }

  bool is_transferring() const {
    return std::ranges::any_of(
        awaited_, [this](GroupRank rank) { return transfers_[index_of(rank)].is_present; });
  }

  void begin(std::size_t rank, const Payload& payload) {
    if (payload.count > std::numeric_limits<int>::max()) {
      throw Error(fmt::format("MPI cannot send {} floats at once", payload.count));
    }
    Transfer& transfer = transfers_[rank];
    transfer.outgoing = payload;
    transfer.is_sent = transfer.is_present = false;
    transfer.count.reset();
    if (payload.count <= kMostFloatsUnasked) return send(rank);
    MPI_Request knock = MPI_REQUEST_NULL;
    check(rank, MPI_Isend(nullptr, 0, MPI_FLOAT, world_ranks_[rank], tag_, MPI_COMM_WORLD, &knock));
    MPI_Request_free(&knock);
  }

  void send(std::size_t rank) {
    Transfer& transfer = transfers_[rank];
    const std::span<const float> values = transfer.outgoing.values();
    transfer.is_sent = true;
    check(rank, MPI_Isend(values.data(), static_cast<int>(values.size()), MPI_FLOAT,
                          world_ranks_[rank], tag_, MPI_COMM_WORLD, &transfer.sending));
  }

  /// True once both ways are done.
  bool poll(std::size_t rank) {
    Transfer& transfer = transfers_[rank];
    if (!transfer.count) receive_if_announced(rank);
    if (transfer.is_present && !transfer.is_sent) send(rank);
    int is_done = 0;
    check(rank, MPI_Test(&transfer.sending, &is_done, MPI_STATUS_IGNORE));
    check(rank, MPI_Test(&transfer.receiving, &is_done, MPI_STATUS_IGNORE));
    return transfer.count && !transfer.is_pending();
  }

  void receive_if_announced(std::size_t rank) {
    int has_come = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    check(rank,
          MPI_Improbe(world_ranks_[rank], tag_, MPI_COMM_WORLD, &has_come, &message, &status));
    if (has_come == 0) return;
    int announced = 0;
    check(rank, MPI_Get_count(&status, MPI_FLOAT, &announced));
    const auto count = static_cast<std::size_t>(announced);
    Transfer& transfer = transfers_[rank];
    transfer.is_present = has_progressed_ = true;
    if (count == 0)
      return check(rank, MPI_Mrecv(nullptr, 0, MPI_FLOAT, &message, MPI_STATUS_IGNORE));
    if (!transfer.incoming || transfer.incoming->values().size() < count) {
      transfer.incoming = std::make_shared<Buffer>(
          count + (count / 8),
          transfers_.size() <= kMostMembersShared ? Memory::shared : Memory::heap);
    }
    transfer.count = count;
    check(rank, MPI_Imrecv(transfer.incoming->values().data(), announced, MPI_FLOAT, &message,
                           &transfer.receiving));
  }

  void check(std::size_t rank, int status) const {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    throw CollectiveError(fmt::format("lost {}: {}", roster().names[rank], text.data()),
                          rank_at(rank));
  }

  int tag_;
  // By rank.
  std::vector<int> world_ranks_;
  std::vector<Transfer> transfers_;
  std::vector<Payload> forwarded_;
  std::vector<GroupRank> awaited_;
  bool has_progressed_ = false;
};

}  // namespace

std::unique_ptr<ForwardingGroup> make_mpi_group(Roster roster, std::vector<int> world_ranks) {
  return std::make_unique<MpiGroup>(std::move(roster), std::move(world_ranks));
}

}  // namespace holdfast
