#pragma once

namespace holdfast {

/// Gives this process, and so its children, the signal actions and limits that a job counts on.
/// Call it first, before any thread starts.
void set_up_process();

}  // namespace holdfast
