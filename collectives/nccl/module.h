#pragma once

#include "collectives/nccl.h"

// What libholdfast_nccl.so exports, for collectives/nccl.cc alone.

namespace holdfast {

extern "C" {
void holdfast_nccl_ticket(std::vector<std::byte>& ticket);
void holdfast_nccl_connect(const NcclMember& member, const NcclWait& wait,
                           std::unique_ptr<NcclCommunicator>& made);
}

}  // namespace holdfast
