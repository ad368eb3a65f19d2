#pragma once

#include <memory>
#include <string>

#include "collectives/transport_group.h"

// The members of a test, and the test itself, talk through files in the working directory.

namespace holdfast {

/// Longer than a test waits, so that only a deadline that is meant to pass does.
Instant far_ahead();

/// The file appears whole.
void post(const std::string& name, const std::string& text = "");
/// Waits for the file. Throws Error if it has not come by `far_ahead`.
std::string await_post(const std::string& name);

/// Posts the listener's address, and makes a group with the others that have done so.
std::unique_ptr<Communicator> meet(const Roster& roster, const Listener& listener,
                                   NetOptions::Encryption encryption);

}  // namespace holdfast
