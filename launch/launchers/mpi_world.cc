#include "launch/launchers/mpi_world.h"

#include <mpi.h>

#include <cstdlib>
#include <numeric>

namespace holdfast {

MpiWorld::MpiWorld(Duration timeout, Use use) : timeout_(timeout) {
  const bool is_for_training = use == Use::training;
  // So that a rank can leave a job that goes on, without waiting in MPI_Finalize for the others.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread reads the environment yet.
  if (is_for_training) ::setenv("OMPI_MCA_async_mpi_finalize", "1", 0);
  watchdog_.emplace("the other MPI ranks", timeout);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, is_for_training ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED,
                  &provided);
  can_train_ = is_for_training && provided >= MPI_THREAD_SERIALIZED;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
}

MpiWorld::~MpiWorld() {
  if (!watchdog_) watchdog_.emplace("MPI to end", timeout_);
  MPI_Finalize();
}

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
