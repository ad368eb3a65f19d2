// One process of collectives_test: collectives_member BACK_END PART MEMBERS [INDEX]. Under mpirun
// the index is the rank. It posts what becomes of it in files that end in its index.

#include <fmt/core.h>
#include <mpi.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <ctime>
#include <numeric>
#include <thread>

#include "collectives/mpi_group.h"
#include "collectives/nccl_group.h"
#include "tests/collectives/checks.h"
#include "tests/collectives/meeting.h"

namespace holdfast {
namespace {

/// More than sockets buffer, so that a transfer takes both of its ends.
constexpr std::size_t kLarge = 1'500'007;
constexpr Duration kShortWait = std::chrono::seconds(2);
/// The member that is lost. The one after it gets another rank in the next group.
constexpr int kVictim = 1;

class Member {
 public:
  Member(std::string back_end, int members, int index)
      : back_end_(std::move(back_end)),
        index_(index),
        everybody_(members),
        listener_(listen_on({}, Reach::loopback, back_end_ == "shared_memory")) {
    std::iota(everybody_.begin(), everybody_.end(), 0);
    tell("pid", std::to_string(::getpid()));
  }

  void tell(std::string_view topic, const std::string& text = "") const {
    post(fmt::format("{}.{}", topic, index_), text);
  }

  void play(std::string_view part) {
    join(everybody_);
    if (part == "calls") return make_every_call({0, 1, 2, 7, 4099, kLarge});
    check(1).all_reduce();
    if (part == "disagreement") return tell_failure_of([&] { check(5 + index_).all_reduce(); });
    part == "silence" ? outwait_a_frozen_peer() : train_until_a_loss();
    if (index_ == kVictim) return;
    std::vector<int> survivors = everybody_;
    std::erase(survivors, kVictim);
    join(survivors);
    make_every_call({7, 40'000});
  }

 private:
  bool is_nccl() const { return back_end_ == "nccl"; }

  void join(const std::vector<int>& members) {
    group_.reset();
    Roster roster{.id = GroupId{++groups_}};
    for (const int member : members) {
      if (member == index_) roster.self = rank_at(roster.size());
      roster.names.push_back(fmt::format("worker {}", member));
    }
    if (back_end_ == "mpi") {
      group_ = make_mpi_group(roster, members);
    } else if (is_nccl()) {
      group_ = make_nccl_group(roster, ticket_for(roster), index_);
    } else {
      using enum NetOptions::Encryption;
      group_ = meet(roster, listener_, back_end_ == "tls" ? always : never);
    }
  }

  NcclTicket ticket_for(const Roster& roster) const {
    const std::string file = fmt::format("ticket.{}", groups_);
    NcclTicket ticket;
    if (roster.self == rank_at(0)) {
      ticket = make_nccl_ticket();
      post(file, {reinterpret_cast<const char*>(ticket.bytes.data()), ticket.bytes.size()});
    }
    std::memcpy(ticket.bytes.data(), await_post(file).data(), ticket.bytes.size());
    return ticket;
  }

  CallCheck check(std::size_t count, Instant deadline = far_ahead()) {
    return {.group = *group_, .count = count, .seed = ++calls_, .deadline = deadline};
  }

  void make_every_call(std::initializer_list<std::size_t> counts) {
    calls_ = 0;
    const std::size_t size = group_->roster().size();
    for (const std::size_t count : counts) {
      check(count).broadcast(rank_at(count % size));
      check(count).reduce_scatter();
      check(count).all_gather();
      check(count).all_reduce();
      check(count).exchange();
      check(count).rounded_sum(!is_nccl());
    }
    group_.reset();
  }

  /// Posts the peer that is blamed, or "nobody", and the message.
  template <class Calls>
  void tell_failure_of(const Calls& calls) {
    const auto failure_of = [](const auto& body) -> std::string {
      try {
        body();
      } catch (const CollectiveError& error) {
        const std::optional<GroupRank> peer = error.peer();
        return fmt::format("{}: {}", peer ? std::to_string(index_of(*peer)) : "nobody",
                           error.what());
      }
      return "";
    };
    const std::string failure = failure_of(calls);
    if (failure.empty()) throw WrongResult("a call that should have failed did not");
    if (failure_of([&] { check(1).all_gather(); }) != failure) {
      throw WrongResult("a later call did not fail in the same way");
    }
    tell("failure", failure);
  }

  /// So that a short deadline is not spent on a member that is merely slow to start.
  void meet_in_files() const {
    tell("ready");
    for (const int member : everybody_) await_post(fmt::format("ready.{}", member));
  }

  // The victim's call may get what the others sent before they gave up, and then it must be right.
  void outwait_a_frozen_peer() {
    meet_in_files();
    if (index_ == kVictim) ::raise(SIGSTOP);
    const std::clock_t before = std::clock();
    tell_failure_of([&] {
      const Instant deadline = Instant::clock::now() + kShortWait;
      check(40'000, deadline).reduce_scatter();
      if (index_ == kVictim) check(40'000, deadline).reduce_scatter();
    });
    const double busy = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    tell("load", std::to_string(busy / to_seconds(kShortWait)));
  }

  // The test loses the victim at any point of a call, and may then order an abort, as a master
  // would.
  void train_until_a_loss() {
    const std::jthread watcher([this] {
      if (const std::string why = await_post("verdict"); !why.empty()) group_->abort(why);
    });
    tell_failure_of([&] {
      for (;; tell("training")) check(kLarge / 4).all_reduce();
    });
  }

  std::string back_end_;
  int index_;
  std::vector<int> everybody_;
  Listener listener_;
  std::uint64_t groups_ = 0;
  std::uint64_t calls_ = 0;
  std::unique_ptr<Communicator> group_;
};

int rank_in_new_world() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  if (rank == 0) post("library", version.data());
  return rank;
}

}  // namespace
}  // namespace holdfast

int main(int count, char** words) {
  // As the program does: Open MPI 5 writes to sockets that a finished rank has closed.
  if (std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) return 1;
  const std::vector<std::string> arguments(words + 1, words + count);
  const bool uses_mpi = arguments.at(0) == "mpi";
  holdfast::Member member(arguments.at(0), std::stoi(arguments.at(2)),
                          uses_mpi ? holdfast::rank_in_new_world() : std::stoi(arguments.at(3)));
  try {
    member.play(arguments.at(1));
    member.tell("outcome", "right");
  } catch (const std::exception& error) {
    member.tell("outcome", error.what());
  }
  // MPI_Finalize would wait for a rank that is dead.
  if (holdfast::await_post("end") == "abruptly") ::_exit(0);
  if (uses_mpi) MPI_Finalize();
}
