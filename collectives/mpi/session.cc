#include <mpi.h>

#include <numeric>

#include "collectives/mpi/module.h"

namespace holdfast {
namespace {

class WorldSession final : public MpiSession {
 public:
  explicit WorldSession(bool for_channels) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, for_channels ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED,
                    &provided);
    allows_channels_ = for_channels && provided >= MPI_THREAD_SERIALIZED;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }
  WorldSession(const WorldSession&) = delete;
  WorldSession& operator=(const WorldSession&) = delete;
  WorldSession(WorldSession&&) = delete;
  WorldSession& operator=(WorldSession&&) = delete;
  ~WorldSession() override { MPI_Finalize(); }

  std::size_t rank() const override { return static_cast<std::size_t>(rank_); }
  bool allows_channels() const override { return allows_channels_; }

  std::vector<std::string> all_gather(std::string_view text) const override {
    const int length = static_cast<int>(text.size());
    std::vector<int> lengths(size_);
    MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> starts(size_);
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
    std::string all(starts.back() + lengths.back(), '\0');
    MPI_Allgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(),
                   MPI_CHAR, MPI_COMM_WORLD);

    std::vector<std::string> texts;
    texts.reserve(size_);
    for (int rank = 0; rank < size_; ++rank)
      texts.push_back(all.substr(starts[rank], lengths[rank]));
    return texts;
  }

 private:
  bool allows_channels_ = false;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace

void holdfast_mpi_start(bool for_channels, std::unique_ptr<MpiSession>& made) {
  made = std::make_unique<WorldSession>(for_channels);
}

}  // namespace holdfast
