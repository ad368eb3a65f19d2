#pragma once

#include <string>
#include <string_view>

namespace holdfast {

/// "text" or "json". It is a variable so that every process of a job inherits it.
inline constexpr const char* kLogFormatVariable = "HOLDFAST_LOG_FORMAT";

/// For this process and its children. Call it before any thread starts. Throws InputError, naming
/// `origin`.
void set_log_format(const std::string& format, std::string_view origin);
bool logs_as_json();

/// One JSON object and its newline, under the keys that Google's Cloud Logging reads. A message
/// that begins with "warning: " has the severity WARNING, whatever is given.
std::string json_log_line(std::string_view severity, std::string_view message);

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
/// Each line is one unbuffered write, so that the processes of a job do not mix theirs. It follows
/// the log format and NO_COLOR as they were when it was made.
class StandardConsole final : public Console {
 public:
  explicit StandardConsole(bool is_terminal);

  void say(std::string_view line) override;
  void complain(std::string_view line) override;
  /// The complaint that ends the program.
  void fail(std::string_view cause) const;
  void draw_bar(double fraction, std::string_view caption) override;
  bool is_terminal() const override { return is_terminal_; }

 private:
  void write_error(std::string_view severity, std::string_view colour, std::string_view line) const;

  bool is_json_;
  bool is_terminal_;
  bool has_colour_;
};

}  // namespace holdfast
