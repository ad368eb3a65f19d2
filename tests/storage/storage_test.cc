#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <array>
#include <chrono>
#include <csignal>
#include <future>
#include <latch>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/storage/draft.h"
#include "core/storage/file.h"
#include "core/storage/local_store.h"
#include "core/storage/unavailable.h"
#include "tests/support/files.h"

namespace holdfast::storage_test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

std::ptrdiff_t count_entries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

/// Stands for a full disk, for root too: no file may grow beyond `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit limit{bytes, usual_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &usual_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  sighandler_t handler_;
  rlimit usual_{};
};

class LocalStoreTest : public testing::Test {
 protected:
  ScratchFolder scratch;
  fs::path root = scratch / "new/model";
  LocalStore store{root};
};

TEST_F(LocalStoreTest, WritesPartsIntoNewFoldersAndReadsThemBack) {
  const std::array parts{std::as_bytes(std::span("abc", 3)), Bytes(),
                         std::as_bytes(std::span("de", 2))};
  store.write("a/b/file", parts, Durability::synced);
  EXPECT_EQ(read_file(store.locate("a/b/file")), "abcde");
  EXPECT_EQ(store.size("a/b/file"), 5);
  std::string middle(3, '?');
  store.read("a/b/file", 1, std::as_writable_bytes(std::span(middle)));
  EXPECT_EQ(middle, "bcd");
  EXPECT_THAT([&] { store.read("a/b/file", 3, std::as_writable_bytes(std::span(middle))); },
              ThrowsMessage<Error>(AllOf(HasSubstr(store.locate("a/b/file")),
                                         HasSubstr("has 5 bytes, and 6 are needed"))));
}

TEST_F(LocalStoreTest, WhatIsAbsentIsNoErrorAndLookingMakesNothing) {
  EXPECT_EQ(store.size("a/file"), std::nullopt);
  EXPECT_EQ(store.read_text("a/file"), std::nullopt);
  EXPECT_THAT(store.list(""), IsEmpty());
  store.remove("a");
  store.remove_leftovers();
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(LocalStoreTest, ListsSortedAndRemovesWholeFolders) {
  for (const char* name : {"z", "folder/inner/file", ".hidden"}) {
    store.write_text(name, "", Durability::cached);
  }
  EXPECT_THAT(store.list(""), ElementsAre(".hidden", "folder", "z"));
  store.remove("folder");
  EXPECT_THAT(store.list(""), ElementsAre(".hidden", "z"));
}

TEST_F(LocalStoreTest, RefusesNamesOutsideItsRoot) {
  EXPECT_THROW(store.write_text("a/../../file", "", Durability::cached), Error);
  EXPECT_THROW(store.write_text((scratch / "file").string(), "", Durability::cached), Error);
  EXPECT_EQ(count_entries(scratch.path()), 0);
}

TEST_F(LocalStoreTest, AReaderSeesOneWholeVersionOrAnother) {
  const std::string first(100000, 'a');
  const std::string second(50000, 'b');
  store.write_text("file", first, Durability::cached);
  auto writer = std::async(std::launch::async, [&] {
    for (int round = 0; round < 100; ++round) {
      store.write_text("file", round % 2 == 0 ? second : first, Durability::cached);
    }
  });
  while (writer.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    const std::optional<std::string> text = store.read_text("file");
    ASSERT_TRUE(text == first || text == second);
    ASSERT_THAT(store.list(""), ElementsAre("file"));
  }
  writer.get();
}

TEST_F(LocalStoreTest, AFailedWriteLeavesTheOldFileAndNoDraft) {
  store.write_text("file", "old", Durability::cached);
  store.write_text("folder/file", "", Durability::cached);
  const auto overfill = [&] {
    const FileSizeLimit limit(10);
    store.write_text("file", std::string(100, 'n'), Durability::synced);
  };
  EXPECT_THAT(overfill, ThrowsMessage<Error>("cannot write " + store.locate("file") +
                                             ": File too large (ulimit -f allows 10 bytes)"));
  for (const char* name : {"folder", "file/below"}) {
    EXPECT_THAT([&] { store.write_text(name, "", Durability::cached); },
                ThrowsMessage<Error>(HasSubstr(store.locate(name))));
  }
  EXPECT_EQ(store.read_text("file"), "old");
  EXPECT_EQ(count_entries(root), 2);
}

TEST_F(LocalStoreTest, RemovesOnlyTheDraftsOfDeadWriters) {
  store.write_text("deep/file", "old", Durability::cached);
  write_file(root / "deep/.holdfast-draft-dead", "half");
  Draft live(root / "deep/file", 0666);
  EXPECT_THAT(store.list("deep"), ElementsAre("file"));
  store.remove_leftovers();
  live.replace_target();
  EXPECT_EQ(count_entries(root / "deep"), 1);
  EXPECT_EQ(store.read_text("deep/file"), "");
}

TEST_F(LocalStoreTest, AppendDropsAnUnfinishedLine) {
  for (const std::string whole : {"", "one\n"}) {
    store.write_text("log", whole + std::string(10000, 'x'), Durability::cached);
    store.append("log", "two\n");
    EXPECT_EQ(store.read_text("log"), whole + "two\n");
  }
}

TEST_F(LocalStoreTest, AppendersLoseNoneOfEachOthersLines) {
  std::vector<std::future<void>> appenders;
  for (const char letter : {'a', 'b', 'c'}) {
    appenders.push_back(std::async(std::launch::async, [this, letter] {
      LocalStore own(root);
      for (int line = 0; line < 100; ++line) own.append("a/log", std::string(5000, letter) + "\n");
    }));
  }
  for (auto& appender : appenders) appender.get();
  std::istringstream log(read_file(root / "a/log"));
  std::multiset<std::string> lines;
  for (std::string line; std::getline(log, line);) lines.insert(line);
  for (const char letter : {'a', 'b', 'c'}) EXPECT_EQ(lines.count(std::string(5000, letter)), 100);
}

TEST_F(LocalStoreTest, AFrozenAppenderDoesNotStopAnother) {
  store.append("log", "one\n");
  const File frozen = File::open(root / "log", O_RDWR);
  ASSERT_EQ(frozen.try_lock(), File::Lock::taken);
  store.append("log", "two\n");
  EXPECT_EQ(store.read_text("log"), "one\ntwo\n");
}

TEST(SecretFile, RacersAgreeOnOnePrivateSecret) {
  const ScratchFolder scratch;
  const fs::path file = scratch / "model/key";
  std::array<std::future<std::string>, 8> racers;
  std::latch start(racers.size());
  for (auto& racer : racers) {
    racer = std::async(std::launch::async, [&] {
      start.arrive_and_wait();
      return LocalStore(file.parent_path()).secret(file.filename().string());
    });
  }
  std::set<std::string> secrets;
  for (auto& racer : racers) secrets.insert(racer.get());
  EXPECT_THAT(secrets, ElementsAre(testing::MatchesRegex("[0-9a-f]{64}")));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(count_entries(file.parent_path()), 1);
  EXPECT_FALSE(secrets.contains(LocalStore(scratch.path()).secret("other")));
}

TEST(SecretFile, KeepsAUsersOwnAndRefusesAnEmptyOne) {
  const ScratchFolder scratch;
  write_file(scratch / "key", "my own\n");
  EXPECT_EQ(LocalStore(scratch.path()).secret("key"), "my own");
  write_file(scratch / "key", "\n");
  EXPECT_THAT([&] { LocalStore(scratch.path()).secret("key"); },
              ThrowsMessage<Error>(HasSubstr("key is empty")));
}

TEST(FailedRead, SpeaksAgainstAFileOnlyIfThatIsMissingOrShort) {
  const ScratchFolder folder;
  write_file(folder / "short", "x");
  // Nothing is mapped at its offset 0, so reading there gives EIO.
  fs::create_symlink("/proc/self/mem", folder / "faulty");
  const LocalStore store(folder / "");
  const auto is_unavailable = [&](std::string_view name) {
    try {
      std::array<std::byte, 2> bytes{};
      store.read(name, 0, bytes);
      ADD_FAILURE() << name << " was read";
    } catch (const Error& error) {
      return dynamic_cast<const Unavailable*>(&error) != nullptr;
    }
    return false;
  };
  EXPECT_TRUE(is_unavailable("faulty"));
  EXPECT_FALSE(is_unavailable("short"));
  EXPECT_FALSE(is_unavailable("missing"));
}

}  // namespace
}  // namespace holdfast::storage_test
