#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/base/memory_file.h"
#include "core/base/random.h"
#include "core/base/subprocess.h"
#include "core/base/text.h"
#include "tests/support/sanitizers.h"

namespace holdfast::base_test {
namespace {

using namespace std::chrono_literals;

TEST(Buffer, AnotherMappingSeesWrites) {
  Buffer owner(100, Memory::shared);
  const Buffer reader(FileDescriptor(::dup(owner.file().get())));
  owner.values()[99] = 3;
  ASSERT_EQ(reader.values().size(), 100);
  EXPECT_EQ(reader.values()[99], 3);
}

TEST(Buffer, RefusesAFileThatCouldShrink) {
  EXPECT_THROW(Buffer(FileDescriptor(::open("/proc/self/exe", O_RDONLY | O_CLOEXEC))), Error);
}

TEST(BufferPool, ReusesOnlyWhatNobodyHolds) {
  BufferPool pool(4, Memory::heap);
  Payload held = Payload::whole(pool.take());
  const Buffer* first = held.buffer.get();
  EXPECT_NE(pool.take().get(), first);
  held = {};
  EXPECT_EQ(pool.take().get(), first);
}

TEST(Hash, IsXxh3) { EXPECT_EQ(hash_text(""), 0x2D06800538D394C2); }

TEST(RandomKey, DependsOnTheOrderOfItsParts) {
  const RandomKey key(1);
  EXPECT_NE(key.with(2).with(3).bits(0), key.with(3).with(2).bits(0));
}

TEST(RandomKey, IsUniform) {
  double sum = 0;
  for (std::uint64_t i = 0; i < 10000; ++i) sum += RandomKey(7).uniform(i);
  EXPECT_NEAR(sum / 10000, 0.5, 0.01);
}

Command shell(const std::string& line) {
  return {.program = "sh", .arguments = {"sh", "-c", line}};
}

TEST(Subprocess, GetsOnlyTheDescriptorsThatItIsGiven) {
  const FileDescriptor inheritable(::fcntl(STDERR_FILENO, F_DUPFD, 50));
  const std::string file = "/proc/$$/fd/" + std::to_string(inheritable.get());
  EXPECT_EQ(output_of(shell("test -e " + file + " || echo closed"), "it", 60s), "closed\n");
}

TEST(Subprocess, TellsAFailureFromADeadline) {
  EXPECT_THROW(output_of(shell("exit 3"), "it", 60s), InputError);
  try {
    output_of(shell("sleep 600"), "it", 1ms);
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("it did not end within"));
  }
}

/// The message of what `action` throws while `resource` is limited to `most`; empty if nothing.
template <class Action>
std::string failure_under(int resource, rlim_t most, const Action& action) {
  rlimit usual{};
  ::getrlimit(resource, &usual);
  const rlimit low{most, usual.rlim_max};
  ::setrlimit(resource, &low);
  std::string failure;
  try {
    action();
  } catch (const std::exception&) {
    failure = message_of(std::current_exception());
  }
  ::setrlimit(resource, &usual);
  return failure;
}

TEST(Subprocess, GetsAllOfItsDescriptorsOrNamesTheLimit) {
  SKIP_UNDER_SANITIZERS();
  Command command = shell("test -e /proc/self/fd/7");
  command.descriptors.assign(8, STDERR_FILENO);
  int successes = 0;
  for (rlim_t most = 3; most < 64; ++most) {
    const std::string failure = failure_under(RLIMIT_NOFILE, most, [&] {
      EXPECT_EQ(Subprocess(command).wait_for(60s), 0) << most;
      ++successes;
    });
    if (failure.empty()) continue;
    EXPECT_TRUE(
        failure.ends_with("Too many open files (ulimit -n allows " + std::to_string(most) + ")"))
        << failure;
  }
  EXPECT_GT(successes, 0);
}

TEST(MemoryFile, NamesTheLimitThatCutsItShort) {
  const auto usual = std::signal(SIGXFSZ, SIG_IGN);
  const std::string failure =
      failure_under(RLIMIT_FSIZE, 4, [] { const MemoryFile file("longer"); });
  static_cast<void>(std::signal(SIGXFSZ, usual));
  EXPECT_EQ(failure, "cannot make a file in memory: File too large (ulimit -f allows 4 bytes)");
}

TEST(Error, AFailedAllocationOrThreadIsPutInWords) {
  const std::system_error no_thread(EAGAIN, std::generic_category());
  EXPECT_NE(message_of(std::make_exception_ptr(no_thread)).find("ulimit -u"), std::string::npos);
  EXPECT_TRUE(message_of(std::make_exception_ptr(std::bad_alloc())).starts_with("out of memory"));
}

TEST(Text, FindsTheNearestWord) {
  const std::vector<std::string> keys = {"epochs", "batch_size", "slices"};
  EXPECT_EQ(nearest("bach_size", keys), "batch_size");
  EXPECT_EQ(nearest("x", {}), std::nullopt);
}

TEST(Text, WritesNumbersForPeople) {
  EXPECT_EQ(with_commas(1002003), "1,002,003");
  EXPECT_EQ(counted(1, "step"), "1 step");
  EXPECT_EQ(to_string(31ms), "31 ms");
  EXPECT_EQ(to_string(250s), "4 min 10 s");
}

TEST(Text, SpellsOutControlCharacters) { EXPECT_EQ(printable("a\n\x1b"), "a\\x0a\\x1b"); }

}  // namespace
}  // namespace holdfast::base_test
