#pragma once

#include <memory>
#include <vector>

#include "base/address.h"
#include "collectives/communicator.h"
#include "net/listener.h"
#include "net/net_options.h"

namespace holdfast {

/// A group over the project's own links, with a thread of its own. Sums are made in rank order.
///
/// `addresses` are those of the members' listeners, by rank; members that can reach each other's
/// `local` socket use shared memory. `listener` is this member's. It is duplicated, so it serves
/// one group after another, but nobody else may accept from it while a group lives. Members may
/// come in any order: a dial is repeated until it is answered. `options.max_payload_floats` is the
/// longest run that a peer may send. Throws Error if the thread or a descriptor cannot be had.
///
/// Destroying it gives what is still being sent a second to leave.
std::unique_ptr<Communicator> make_transport_group(Roster roster, std::vector<Address> addresses,
                                                   const Listener& listener, NetOptions options);

}  // namespace holdfast
