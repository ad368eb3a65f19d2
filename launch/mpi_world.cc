#include "launch/mpi_world.h"

#include <fmt/core.h>
#include <mpi.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <numeric>

#include "base/exit_status.h"
#include "base/text.h"
#include "report/cadence.h"
#include "report/console.h"

namespace holdfast {
namespace {

void watch(const std::stop_token& stop, Duration patience) {
  StandardConsole console(false);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (Duration waited = kLineEvery;; waited += kLineEvery) {
    if (never.wait_for(lock, stop, kLineEvery, [&] { return stop.stop_requested(); })) return;
    if (waited >= patience) break;
    console.say(fmt::format("waiting {} for the other MPI ranks", to_string(waited)));
  }
  console.complain(fmt::format(
      "the other MPI ranks did not answer within {} (cluster.wait_seconds)", to_string(patience)));
  std::_Exit(kStopped);
}

}  // namespace

MpiWorld::MpiWorld(Duration patience) : watchdog_(watch, patience) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
}

MpiWorld::~MpiWorld() { MPI_Finalize(); }

std::vector<std::string> MpiWorld::all_gather(std::string_view text) const {
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(size_);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD);
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR,
                 MPI_COMM_WORLD);

  std::vector<std::string> texts;
  texts.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) texts.push_back(all.substr(starts[rank], lengths[rank]));
  return texts;
}

}  // namespace holdfast
