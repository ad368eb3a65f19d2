// Stands in for libholdfast_nccl.so, through files in the working directory. Like NCCL it does not
// notice a dead peer, and adds in an order of its own. No group can be made while the file
// `no-nccl` is there, and the member that removes `nccl-fault` fails.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <thread>

#include "collectives/first_failure.h"
#include "collectives/nccl/module.h"

namespace holdfast {
namespace {

class FileGroup final : public Communicator {
 public:
  FileGroup(Roster roster, std::uint32_t ticket) : roster_(std::move(roster)), ticket_(ticket) {}

  const Roster& roster() const override { return roster_; }
  void broadcast(std::span<float> /*values*/, GroupRank /*root*/, Instant /*deadline*/) override {
    throw CollectiveError("broadcast is not emulated");
  }
  void reduce_scatter(std::span<float> /*values*/, Instant /*deadline*/) override {
    throw CollectiveError("reduce_scatter is not emulated");
  }
  void all_gather(std::span<float> /*values*/, Instant /*deadline*/) override {
    throw CollectiveError("all_gather is not emulated");
  }

  void all_reduce(std::span<float> values, Instant deadline) override {
    const Runs parts =
        exchange(std::vector(roster_.size(), std::span<const float>(values)), deadline);
    std::ranges::copy(parts.front(), values.begin());
    for (const std::span<const float> part : parts.subspan(1)) {
      std::ranges::transform(values, part, values.begin(), std::plus());
    }
  }

  Runs exchange(Runs runs, Instant deadline) override {
    if (::unlink("nccl-fault") == 0) abort("NCCL failed: unhandled system error");
    failure_.throw_if_any();
    ++round_;
    const std::size_t self = index_of(roster_.self);
    for (std::size_t to = 0; to < runs.size(); ++to) post(file_for(self, to), runs[to]);
    received_.clear();
    for (std::size_t from = 0; from < runs.size(); ++from) {
      received_.push_back(collect(file_for(from, self), deadline));
    }
    runs_.assign(received_.begin(), received_.end());
    return runs_;
  }

  void abort(std::string_view why) override { failure_.record(CollectiveError(std::string(why))); }

 private:
  std::string file_for(std::size_t from, std::size_t to) const {
    return fmt::format("nccl.{}.{}.{}.{}", ticket_, round_, from, to);
  }

  static void post(const std::string& file, std::span<const float> run) {
    std::ofstream(file + ".part")
        .write(reinterpret_cast<const char*>(run.data()), std::ssize(std::as_bytes(run)));
    std::filesystem::rename(file + ".part", file);
  }

  std::vector<float> collect(const std::string& file, Instant deadline) {
    while (!std::filesystem::exists(file)) {
      if (Instant::clock::now() > deadline) abort("NCCL did not finish in time");
      failure_.throw_if_any();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    const auto bytes = static_cast<std::streamsize>(std::filesystem::file_size(file));
    std::vector<float> run(bytes / sizeof(float));
    std::ifstream(file).read(reinterpret_cast<char*>(run.data()), bytes);
    std::filesystem::remove(file);
    return run;
  }

  Roster roster_;
  std::uint32_t ticket_;
  std::uint64_t round_ = 0;
  FirstFailure failure_;
  std::vector<std::vector<float>> received_;
  std::vector<std::span<const float>> runs_;
};

}  // namespace

void holdfast_nccl_ticket(NcclTicket& ticket) {
  const std::uint32_t number = std::random_device()();
  std::memcpy(ticket.bytes.data(), &number, sizeof number);
}

void holdfast_nccl_group(Roster roster, const NcclTicket& ticket, std::uint32_t /*gpu*/,
                         std::unique_ptr<Communicator>& group) {
  if (std::filesystem::exists("no-nccl")) throw Error("NCCL failed: invalid usage");
  std::uint32_t number = 0;
  std::memcpy(&number, ticket.bytes.data(), sizeof number);
  group = std::make_unique<FileGroup>(std::move(roster), number);
}

}  // namespace holdfast
