#pragma once

#include <string>
#include <string_view>

#include "report/console.h"

namespace holdfast {

/// Standard output, for a command that has failed if its output is lost. A reader that has had
/// enough, as `head` does, is no failure. Complaints go to standard error. For one thread.
class CommandOutput final : public Console {
 public:
  /// Writes `text` as it is, in any log format. False if the reader has gone. Throws Error.
  bool print(std::string_view text);
  /// Throws Error if anything could not be written.
  void finish();

  /// Leaves a failure to `finish`, so that the command still does its work.
  void say(std::string_view line) override;
  void complain(std::string_view line) override { StandardConsole(false).complain(line); }
  void draw_bar(double /*fraction*/, std::string_view /*caption*/) override {}
  bool is_terminal() const override { return false; }

 private:
  /// Writes nothing after a failure, so that the output is cut short and has no gap.
  void write(std::string_view text);
  /// Takes the cause from `errno`.
  void give_up();

  bool is_open_ = true;
  /// Empty if there has been none, or the reader has only gone.
  std::string failure_;
};

}  // namespace holdfast
