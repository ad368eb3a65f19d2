// One case for each file of tests/scenarios. With HOLDFAST_REWRITE=1 a case writes its output into
// its file, and with HOLDFAST_HISTORY=1 it prints all that the processes log.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "tests/sim/scripted_run.h"
#include "tests/sim/world.h"
#include "tests/support/files.h"

namespace holdfast::sim {
namespace {

using testing::HasSubstr;

std::filesystem::path folder() { return HOLDFAST_SOURCE "/tests/scenarios"; }

Lines scenario_names() {
  Lines names;
  for (const auto& entry : std::filesystem::directory_iterator(folder())) {
    if (entry.path().extension() == ".txt") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

class Scenarios : public testing::TestWithParam<std::string> {};

TEST_P(Scenarios, ReadsAsWritten) {
  const std::filesystem::path file = folder() / (GetParam() + ".txt");
  Log log;
  if (is_set("HOLDFAST_HISTORY")) log = [](std::string_view line) { fmt::print("{}\n", line); };
  try {
    std::vector<ScriptBlock> blocks = parse_script(read_file(file));
    const std::vector<Lines> outputs = run_script(blocks, log);
    if (is_set("HOLDFAST_REWRITE")) {
      for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i].output = outputs[i];
      return write_file(file, format_script(blocks));
    }
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (outputs[i] == blocks[i].output) continue;
      ADD_FAILURE_AT(file.c_str(), blocks[i].line)
          << difference(blocks[i].output, outputs[i])
          << "If the lines with + are right, run this again with HOLDFAST_REWRITE=1.";
    }
  } catch (const ScriptError& error) {
    FAIL() << file.string() << ", " << error.what();
  }
}

INSTANTIATE_TEST_SUITE_P(File, Scenarios, testing::ValuesIn(scenario_names()),
                         [](const auto& info) { return info.param; });

std::string error_of(const std::string& script) {
  try {
    run_script(parse_script(script));
  } catch (const ScriptError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Script, IsWrittenAsItWasRead) {
  const std::string text = "# Why.\n\nlaunch\n# More.\nkill  ps0\n----\n# out\n\nfinish\n----\n";
  const std::vector<ScriptBlock> blocks = parse_script(text);
  ASSERT_EQ(blocks.size(), 2);
  EXPECT_EQ(blocks[0].commands.at(1).words, (Lines{"kill", "ps0"}));
  EXPECT_EQ(blocks[0].output, Lines{"# out"});
  EXPECT_EQ(blocks[1].line, 10);
  EXPECT_EQ(format_script(blocks), text);
}

TEST(Script, ShowsADifferenceByLines) {
  EXPECT_EQ(difference({"a", "b", "c"}, {"a", "x", "c", "d"}), "  a\n- b\n+ x\n  c\n+ d\n");
}

TEST(Script, NamesTheLineOfAMistake) {
  EXPECT_THAT(error_of("launch\n"), HasSubstr("line 1: a script ends with"));
  EXPECT_THAT(error_of("launch\n----\nfinish\n----\n"), HasSubstr("line 4: no command"));
  EXPECT_THAT(error_of("finish\n----\n"), HasSubstr("line 1: finish: nothing has been launched"));
  EXPECT_THAT(error_of("host h0 ps0\nlaunch\n----\n"), HasSubstr("the master must be"));
  EXPECT_THAT(error_of("host h0 master wroker0\n----\n"), HasSubstr("\"wroker0\" is no replica"));
  EXPECT_THAT(error_of("job train.slice=2\nhost h0 master\nlaunch\n----\n"),
              HasSubstr("train.slice"));

  for (const auto& [command, complaint] : std::map<std::string, std::string>{
           {"explode", "there is no such command"},
           {"kill", "usage: kill PROCESS..."},
           {"finish now", "usage: finish"},
           {"kill worker1", "worker1 is not running"},
           {"cut h1", "there is no host h1"},
           {"launch", "h0 is running already"},
           {"job seed=1", "it must come before the first launch"},
           {"run for 2", "\"2\" is no time"},
           {"run until step -1", "\"-1\" is not a number"},
           {"run until step 13", "it has not happened"},
           {"hold Shove * *", "core/protocol/codec.h lists no message \"Shove\""},
           {"hold Push worker1 *", "no host has worker1"},
           {"drop", "no such message is held"},
           {"damage checkpoints/step-4/shard torn", "0 files begin with"}}) {
    EXPECT_THAT(error_of("host h0 master ps0 worker0\nlaunch\n" + command + "\n----\n"),
                HasSubstr(fmt::format("line 3: {}: {}", command, complaint)));
  }
}

TEST(ScriptedWorld, AnswersADrawAlikeWhateverWasDrawnBefore) {
  World world = World::scripted({});
  const Duration delay = world.up_to(std::chrono::seconds(1));
  const std::size_t choice = world.below(1000);
  for (int draw = 0; draw < 10; ++draw) {
    EXPECT_FALSE(world.chance(0.99));
    EXPECT_EQ(world.up_to(std::chrono::seconds(1)), delay);
    EXPECT_EQ(world.below(1000), choice);
  }
}

}  // namespace
}  // namespace holdfast::sim
