#include <gtest/gtest.h>

#include "tests/net/harness.h"
#include "tests/support/allocations.h"

namespace holdfast::allocation_test {
namespace {

TEST(SteadyState, FramesAndTasksAllocateNothing) {
  constexpr int kWarmUpSteps = 200;
  for (const LinkKind kind : {LinkKind::local, LinkKind::tcp, LinkKind::tls}) {
    TestNode node(test_options(kind));
    const LinkId dialled = node.loop.dial(node.listen(kind));
    const Payload payload = Payload::whole(patterned(20000, Memory::shared));
    int steps = 0;
    int warm_steps = 0;
    bool is_warm = false;
    std::size_t at_start = 0;
    std::size_t at_end = 0;

    // Ticks use the loop's lists too, so warming up includes one.
    node.tick = [&] { is_warm = steps >= kWarmUpSteps; };
    const auto step = [&] {
      ++steps;
      at_end = allocations_so_far();
      if (is_warm && ++warm_steps == 1) at_start = at_end;
      if (warm_steps == 1000) return node.loop.exit(0);
      node.send(dialled, "push", payload);
    };
    node.frame = [&](LinkId link, std::string_view text, const Payload& received) {
      if (link != dialled) return node.send(link, text, received);
      node.loop.run(Background::compute, [] {}, [&step](const std::exception_ptr&) { step(); });
    };
    step();
    node.run();
    EXPECT_GT(at_start, 0);
    EXPECT_EQ(at_end, at_start) << "kind " << static_cast<int>(kind);
  }
}

}  // namespace
}  // namespace holdfast::allocation_test
