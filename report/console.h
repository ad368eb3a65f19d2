#pragma once

#include <string>
#include <string_view>

namespace holdfast {

/// What a person watching the job sees. Text is shown as it is: control characters are spelt out.
/// It never throws. For one thread.
class Console {
 public:
  virtual ~Console() = default;

  virtual void say(std::string_view line) = 0;
  /// A warning, or the cause of a failure.
  virtual void complain(std::string_view line) = 0;
  /// Redraws the progress bar, if there is a terminal to draw it on.
  virtual void draw_bar(double fraction, std::string_view caption) = 0;
  virtual bool is_terminal() const = 0;
};

/// Standard output, and standard error for complaints: some platforms log all of that as errors.
/// Each line is one unbuffered write, so that the processes of a job do not mix theirs.
class StandardConsole final : public Console {
 public:
  explicit StandardConsole(bool is_terminal) : is_terminal_(is_terminal) {}

  void say(std::string_view line) override;
  void complain(std::string_view line) override;
  void draw_bar(double fraction, std::string_view caption) override;
  bool is_terminal() const override { return is_terminal_; }

 private:
  bool is_terminal_;
};

}  // namespace holdfast
