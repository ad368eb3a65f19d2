#pragma once

#include "collectives/mpi_channel.h"
#include "collectives/mpi_session.h"

// What libholdfast_mpi.so exports, for collectives/mpi.cc alone.

namespace holdfast {

extern "C" {
void holdfast_mpi_start(bool for_channels, std::unique_ptr<MpiSession>& made);
void holdfast_mpi_open_channel(MpiChannel::Receiver receiver, std::unique_ptr<MpiChannel>& made);
}

}  // namespace holdfast
