#pragma once

#include "collectives/nccl_group.h"

// What libholdfast_nccl.so exports, for nccl_group.cc alone.

namespace holdfast {

extern "C" {
std::uint32_t holdfast_nccl_gpus();
void holdfast_nccl_ticket(NcclTicket& ticket);
void holdfast_nccl_group(Roster roster, const NcclTicket& ticket, std::uint32_t gpu,
                         std::unique_ptr<Communicator>& group);
}

}  // namespace holdfast
