#pragma once

#include <optional>
#include <string>
#include <string_view>

// Lets a process tell at once whether a lease's holder on its own machine is alive. From anywhere
// else that takes the lease's length.

namespace holdfast {

/// Names this process among all that have ever run anywhere. Empty if the system does not say.
std::string own_process_mark();

/// Whether the process with this mark is alive, frozen or not. Nothing if it cannot be seen from
/// here, as on another machine or in another container.
std::optional<bool> is_marked_process_alive(std::string_view mark);

}  // namespace holdfast
