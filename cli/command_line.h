#pragma once

namespace holdfast {

/// Parses the arguments of `main`, runs the command, and returns its exit status. It throws
/// nothing.
int run_command_line(int argc, const char* const* argv);

}  // namespace holdfast
