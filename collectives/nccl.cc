#include "collectives/nccl.h"

#include "collectives/nccl/module.h"
#include "core/base/module.h"

namespace holdfast {

std::vector<std::byte> make_nccl_ticket() {
  std::vector<std::byte> ticket;
  module_function<decltype(holdfast_nccl_ticket)>("nccl", "holdfast_nccl_ticket")(ticket);
  return ticket;
}

std::unique_ptr<NcclCommunicator> connect_nccl(const NcclMember& member, const NcclWait& wait) {
  std::unique_ptr<NcclCommunicator> made;
  module_function<decltype(holdfast_nccl_connect)>("nccl", "holdfast_nccl_connect")(member, wait,
                                                                                    made);
  return made;
}

}  // namespace holdfast
