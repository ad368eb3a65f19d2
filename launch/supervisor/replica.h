#pragma once

namespace holdfast {

/// The life of a supervisor's child: it reads its assignment and plays its role. Throws InputError
/// if it has no assignment, and otherwise ends the process.
[[noreturn]] void run_replica();

}  // namespace holdfast
