#include "tests/support/suspension.h"

#include "core/base/subprocess.h"

namespace holdfast {

void suspend_this_process() {
  output_of(
      {.program = "sh", .arguments = {"sh", "-c", "kill -STOP $PPID; sleep 1; kill -CONT $PPID"}},
      "the suspension", std::chrono::minutes(1));
}

Duration time_left_out(const std::function<Instant()>& now) {
  const Instant steady = Instant::clock::now();
  const Instant before = now();
  suspend_this_process();
  const Duration counted = now() - before;
  return Instant::clock::now() - steady - counted;
}

}  // namespace holdfast
