#include "collectives/nccl_group.h"

#include <utility>

#include "base/module.h"
#include "collectives/nccl/module.h"

namespace holdfast {

std::uint32_t nccl_gpus() {
  if (!has_nvidia_driver()) return 0;
  return module_function<decltype(holdfast_nccl_gpus)>("nccl", "holdfast_nccl_gpus")();
}

NcclTicket make_nccl_ticket() {
  NcclTicket ticket;
  module_function<decltype(holdfast_nccl_ticket)>("nccl", "holdfast_nccl_ticket")(ticket);
  return ticket;
}

std::unique_ptr<Communicator> make_nccl_group(Roster roster, const NcclTicket& ticket,
                                              std::uint32_t gpu) {
  std::unique_ptr<Communicator> group;
  module_function<decltype(holdfast_nccl_group)>("nccl", "holdfast_nccl_group")(std::move(roster),
                                                                                ticket, gpu, group);
  return group;
}

}  // namespace holdfast
