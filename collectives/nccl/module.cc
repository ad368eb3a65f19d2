#include "collectives/nccl/module.h"

#include <bit>
#include <utility>
#include <vector>

#include "collectives/nccl/session.h"

namespace holdfast {
namespace {

/// NCCL works on a copy in the session's memory: a kernel that is given up may still be running.
class NcclGroup final : public Communicator {
 public:
  NcclGroup(Roster roster, const NcclTicket& ticket, std::uint32_t gpu)
      : roster_(std::move(roster)), session_(roster_, ticket, gpu, failure_) {}

  const Roster& roster() const override { return roster_; }

  void broadcast(std::span<float> values, GroupRank root, Instant deadline) override {
    expect(index_of(root) < size(), "a broadcast's root is a member");
    call(deadline, [&] {
      const std::span<float> room = session_.room_for(values.size());
      if (root == roster_.self) session_.copy(values, room);
      finish(ncclBroadcast(room.data(), room.data(), room.size(), ncclFloat, static_cast<int>(root),
                           session_.communicator(), session_.stream()),
             deadline);
      if (root != roster_.self) session_.copy(room, values);
    });
  }

  void reduce_scatter(std::span<float> values, Instant deadline) override {
    call(deadline, [&] {
      const std::span<float> room = room_for_shares(values);
      for (std::size_t rank = 0; rank < size(); ++rank) {
        session_.copy(share(values, rank), share(room, rank));
      }
      const std::span<float> own = share(room, self());
      finish(ncclReduceScatter(room.data(), own.data(), own.size(), ncclFloat, ncclSum,
                               session_.communicator(), session_.stream()),
             deadline);
      session_.copy(own.first(share(values, self()).size()), share(values, self()));
    });
  }

  void all_gather(std::span<float> values, Instant deadline) override {
    call(deadline, [&] { gather(values, deadline); });
  }

  void all_reduce(std::span<float> values, Instant deadline) override {
    call(deadline, [&] {
      const std::span<float> room = session_.room_for(values.size());
      session_.copy(values, room);
      finish(ncclAllReduce(room.data(), room.data(), room.size(), ncclFloat, ncclSum,
                           session_.communicator(), session_.stream()),
             deadline);
      session_.copy(room, values);
    });
  }

  Runs exchange(Runs runs, Instant deadline) override {
    expect(runs.size() == size(), "an exchange has a run for each member");
    call(deadline, [&] {
      gather_counts(runs, deadline);
      swap_runs(runs, deadline);
    });
    return runs_;
  }

  // The calling thread does NCCL's abort, since no other may be inside NCCL meanwhile.
  void abort(std::string_view why) override { failure_.record(CollectiveError(std::string(why))); }

 private:
  std::size_t size() const { return roster_.size(); }
  std::size_t self() const { return index_of(roster_.self); }
  std::span<float> share(std::span<float> values, std::size_t rank) const {
    return share_of(values, rank_at(rank), size());
  }

  template <class Body>
  void call(Instant deadline, const Body& body) {
    try {
      failure_.throw_if_any();
      session_.select();
      session_.await_host(deadline);
      body();
    } catch (const Error& error) {
      failure_.record(CollectiveError(error.what()));
      session_.end();
      failure_.throw_if_any();
    }
  }

  void finish(ncclResult_t result, Instant deadline) const {
    check_nccl(result);
    session_.await_device(deadline);
  }

  /// NCCL's shares are equal, so ours are padded.
  std::span<float> room_for_shares(std::span<float> values) {
    return session_.room_for((values.size() + size() - 1) / size() * size());
  }

  void gather(std::span<float> values, Instant deadline) {
    const std::span<float> room = room_for_shares(values);
    const std::span<float> own = share(room, self());
    session_.copy(share(values, self()), own);
    finish(ncclAllGather(own.data(), room.data(), own.size(), ncclFloat, session_.communicator(),
                         session_.stream()),
           deadline);
    for (std::size_t rank = 0; rank < size(); ++rank) {
      const std::span<float> place = share(values, rank);
      if (rank != self()) session_.copy(share(room, rank).first(place.size()), place);
    }
  }

  /// A receiver must know its counts. This also makes everybody wait for everybody.
  void gather_counts(Runs runs, Instant deadline) {
    counts_.assign(size() * size(), 0);
    for (std::size_t to = 0; to < size(); ++to) {
      if (to != self()) counts_[(self() * size()) + to] = runs[to].size();
    }
    gather({reinterpret_cast<float*>(counts_.data()), counts_.size() * 2}, deadline);
  }

  std::size_t count(std::size_t from, std::size_t to) const {
    return counts_[(from * size()) + to];
  }

  void swap_runs(Runs runs, Instant deadline) {
    std::size_t sent = 0;
    std::size_t received = 0;
    for (std::size_t rank = 0; rank < size(); ++rank) {
      sent += count(self(), rank);
      received += count(rank, self());
    }
    const std::span<float> room = session_.room_for(sent + received);
    std::span<float> rest = room;
    for (std::size_t rank = 0; rank < size(); ++rank) {
      if (rank == self()) continue;
      session_.copy(runs[rank], rest);
      rest = rest.subspan(runs[rank].size());
    }
    finish(send_and_receive(room.data(), rest.data()), deadline);

    // `runs` may be the last result, whose memory must then stay.
    const std::span<const float> own = runs[self()];
    std::swap(received_, received_before_);
    received_.resize(received);
    session_.copy(rest, received_);
    runs_.resize(size());
    for (std::size_t rank = 0, offset = 0; rank < size(); offset += count(rank++, self())) {
      runs_[rank] = std::span(received_).subspan(offset, count(rank, self()));
    }
    runs_[self()] = own;
  }

  ncclResult_t send_and_receive(const float* out, float* in) const {
    check_nccl(ncclGroupStart());
    // The group must be closed whatever happens, and reports its calls' errors then.
    for (std::size_t rank = 0; rank < size(); ++rank) {
      const auto peer = static_cast<int>(rank);
      if (const std::size_t floats = count(self(), rank); floats > 0) {
        ncclSend(out, floats, ncclFloat, peer, session_.communicator(), session_.stream());
        out += floats;
      }
      if (const std::size_t floats = count(rank, self()); floats > 0) {
        ncclRecv(in, floats, ncclFloat, peer, session_.communicator(), session_.stream());
        in += floats;
      }
    }
    return ncclGroupEnd();
  }

  Roster roster_;
  FirstFailure failure_;
  NcclSession session_;
  /// By sender, and then by receiver.
  std::vector<std::uint64_t> counts_;
  std::vector<float> received_;
  std::vector<float> received_before_;
  std::vector<std::span<const float>> runs_;
};

}  // namespace

std::uint32_t holdfast_nccl_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return 0;
  check_cuda(status);
  return static_cast<std::uint32_t>(count);
}

void holdfast_nccl_ticket(NcclTicket& ticket) {
  ncclUniqueId id{};
  check_nccl(ncclGetUniqueId(&id));
  ticket = std::bit_cast<NcclTicket>(id);
}

void holdfast_nccl_group(Roster roster, const NcclTicket& ticket, std::uint32_t gpu,
                         std::unique_ptr<Communicator>& group) {
  expect(index_of(roster.self) < roster.size(), "a member is on its roster");
  group = std::make_unique<NcclGroup>(std::move(roster), ticket, gpu);
}

}  // namespace holdfast
