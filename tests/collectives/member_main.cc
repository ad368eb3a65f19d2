// collectives_member TRANSPORT PART MEMBERS [INDEX]. Under mpirun there is no index: each rank is
// then a supervisor, which holds the relay and runs the member as its child.

#include <fmt/core.h>
#include <mpi.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <numeric>

#include "collectives/mpi_relay.h"
#include "core/base/subprocess.h"
#include "tests/collectives/member.h"
#include "tests/collectives/notes.h"

namespace holdfast {
namespace {

void supervise(std::vector<std::string> arguments) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  if (rank == 0) post("library", version.data());
  {
    std::vector<int> ranks(std::stoi(arguments.at(3)));
    std::iota(ranks.begin(), ranks.end(), 0);
    const MpiRelay relay(ranks, Member::net_options(false));
    post(fmt::format("relay.{}", rank), to_note(relay.address()));
    arguments.push_back(std::to_string(rank));
    const Subprocess member({.program = "/proc/self/exe", .arguments = arguments});
    await_post("end");
  }
  MPI_Finalize();
}

[[noreturn]] void play(const std::vector<std::string>& arguments) {
  Member::Options options{.transport = arguments.at(1),
                          .part = arguments.at(2),
                          .members = static_cast<std::uint32_t>(std::stoi(arguments.at(3))),
                          .index = static_cast<std::uint32_t>(std::stoi(arguments.at(4)))};
  if (options.transport == "mpi") options.relay = address_in(await_post("relay." + arguments[4]));
  EventLoop loop(Member::net_options(options.transport == "tls"));
  Member member(loop, options);
  // As a worker does, since NCCL's threads may still be at work.
  std::_Exit(loop.run_until_exit(member));
}

}  // namespace
}  // namespace holdfast

int main(int count, char** words) {
  // As the program does: Open MPI 5 writes to sockets that a finished rank has closed.
  if (std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) return 1;
  const std::vector<std::string> arguments(words, words + count);
  if (arguments.size() > 4) holdfast::play(arguments);
  holdfast::supervise(arguments);
}
