// What a person sees of a job.

#include <fcntl.h>
#include <sys/ioctl.h>

#include "core/base/error.h"
#include "tests/support/job_test.h"

namespace holdfast::console_test {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

class Terminal {
 public:
  explicit Terminal(std::uint16_t columns)
      : screen_(::posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) {
    const winsize size{.ws_row = 24, .ws_col = columns};
    if (!screen_ || ::unlockpt(screen_.get()) != 0 ||
        ::ioctl(screen_.get(), TIOCSWINSZ, &size) != 0) {
      throw Error(with_errno("cannot open a terminal"));
    }
  }

  /// To put after a command.
  std::string redirection() const { return std::string(" >") + ::ptsname(screen_.get()); }

  /// All that has been shown, once it matches.
  const std::string& await_text(const std::string& pattern) {
    await("the terminal to show " + pattern, [&] {
      std::array<char, 4096> chunk{};
      const ssize_t count = ::read(screen_.get(), chunk.data(), chunk.size());
      text_.append(chunk.data(), std::max<ssize_t>(count, 0));
      return testing::Value(text_, ContainsRegex(pattern));
    });
    return text_;
  }

 private:
  FileDescriptor screen_;
  std::string text_;
};

const std::string kProgress =
    "step [0-9]+, epoch [0-9]+, loss [0-9.e-]+, [0-9,]+ examples/s, [0-9][^\n]* left";

/// The parameter is the launcher.
class Screen : public JobTest, public testing::WithParamInterface<std::string> {};

TEST_P(Screen, ATerminalGetsABarThatLinesReplace) {
  Terminal terminal(120);
  Process& job = start(GetParam() + kTrainForever + terminal.redirection());
  terminal.await_text("\\[ +\\] +0% " + kProgress);
  stop({&job});
  EXPECT_THAT(
      terminal.await_text("resumes from step"),
      AllOf(HasSubstr(std::string(kEraseLine) + "stopped: "), Not(ContainsRegex("left\r*\n"))));
}

TEST_P(Screen, AFileGetsPlainLinesAsTheyCome) {
  Process& job = start(GetParam() + kTrainForever);
  await("a line of progress",
        [&] { return testing::Value(job.output(), ContainsRegex("\n" + kProgress + "\n")); });
  stop({&job});
  EXPECT_THAT(job.output(), ContainsRegex("^holdfast [0-9.]+: training job.toml\n6,628 param"));
  EXPECT_EQ(job.output().find_first_of("\r\x1b"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Launcher, Screen, testing::Values("", "mpirun -np 2 "),
                         [](const auto& info) { return info.param.empty() ? "Local" : "Mpirun"; });

class Output : public JobTest {};

TEST_F(Output, TheBarNeverWrapsOnANarrowTerminal) {
  Terminal terminal(30);
  Process& job = start(kTrainForever + terminal.redirection());
  EXPECT_THAT(terminal.await_text("0% step [1-9][^\r]*\r"), Not(ContainsRegex("0% step[^\r]{22}")));
  stop({&job});
}

TEST_F(Output, TheFirstLineComesBeforeAnythingIsRead) {
  Gate gate(path("job.toml"));
  Process& job = start(kTrain);
  job.await_text("training job.toml\n");
  gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_THAT(job.output(), ContainsRegex("\nfinished: 200 steps, [^\n]*accuracy [0-9.]+\n$"));
}

TEST_F(Output, ThatIsClosedDoesNotEndUpInTheJobsFiles) {
  run(kTrain + "<&- >&- 2>&-");
  for (const auto& [name, bytes] : snapshot()) EXPECT_THAT(bytes, Not(HasSubstr("6,628"))) << name;
  expect_calm_weights();
}

TEST_F(Output, AReaderThatGoesAwayDoesNotEndTheJob) {
  Gate gate = hold_back("ps 0");
  Process& job = start("sh -c '" + kTrain + "| head -n 1'");
  job.await_text("training");
  gate.open();
  job.exit_status();
  expect_calm_weights();
}

}  // namespace
}  // namespace holdfast::console_test
