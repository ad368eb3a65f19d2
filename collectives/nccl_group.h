#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "collectives/communicator.h"

// NCCL lives in a module that these functions load. Each throws Error if it cannot be.

namespace holdfast {

/// Where the members of one NCCL group meet.
struct NcclTicket {
  std::array<std::byte, 128> bytes{};
};

/// How many GPUs NCCL can use here. Without a driver it is 0, and nothing is loaded.
std::uint32_t nccl_gpus();

/// One member makes it, gives it to the others, and must live until they have all joined.
NcclTicket make_nccl_ticket();

/// A group of GPUs. No two members may have the same one. The calls take host or device memory,
/// and `exchange` returns host memory. Sums are made in NCCL's order, and errors name no peer.
/// Destroying it may take a few seconds if NCCL hangs.
std::unique_ptr<Communicator> make_nccl_group(Roster roster, const NcclTicket& ticket,
                                              std::uint32_t gpu);

}  // namespace holdfast
