#include "launch/mpi_relay.h"

#include <vector>

#include "base/thread.h"
#include "collectives/mpi_group.h"

namespace holdfast {
namespace {

RoundRelay::Connect connect_over_mpi(std::span<const int> worker_ranks) {
  return [all = std::vector(worker_ranks.begin(), worker_ranks.end())](
             Roster roster, std::span<const std::uint32_t> workers) {
    std::vector<int> ranks;
    for (const std::uint32_t worker : workers) {
      if (worker >= all.size()) throw Error("a member of the group has no MPI rank");
      ranks.push_back(all[worker]);
    }
    return make_mpi_group(std::move(roster), std::move(ranks));
  };
}

}  // namespace

MpiRelay::MpiRelay(std::span<const int> worker_ranks, const NetOptions& options, Duration patience)
    : loop_(std::make_unique<EventLoop>(options)),
      relay_(*loop_, connect_over_mpi(worker_ranks), patience, options.log) {
  Listener listener = listen_on({}, Reach::loopback, true);
  address_ = listener.address;
  loop_->accept_from(std::move(listener));
  thread_ = start_thread("relay", [this, log = options.log] {
    try {
      loop_->run_until_exit(relay_);
    } catch (const std::exception& error) {
      log(std::string("the MPI relay has failed: ") + error.what());
    }
    // It waits for a round that is under way, and closes the worker's link.
    loop_.reset();
  });
}

}  // namespace holdfast
