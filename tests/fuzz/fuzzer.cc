// libFuzzer's entry points, for scripts/fuzz.
//
//     fuzzer --list
//     fuzzer --target=NAME --seed=CORPUS [libFuzzer's options] CORPUS

#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <span>

#include "core/base/error.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace holdfast {
namespace {

/// libFuzzer gives its callback nothing else to go by.
void (*run_target)(std::string_view input) = nullptr;

void choose_target(std::span<char* const> words) {
  const auto option = [&](std::string_view name) {
    for (const std::string_view word : words) {
      if (word.starts_with(name)) return word.substr(name.size());
    }
    return std::string_view();
  };
  const std::vector<FuzzTarget> targets = fuzz_targets();
  for (const FuzzTarget& target : targets) {
    if (target.name != option("--target=")) continue;
    run_target = target.run;
    const std::filesystem::path corpus = option("--seed=");
    for (std::size_t i = 0; !corpus.empty() && i < target.seeds.size(); ++i) {
      write_file(corpus / fmt::format("seed-{}", i), target.seeds[i]);
    }
    return;
  }
  for (const FuzzTarget& target : targets) fmt::print("{}\n", target.name);
  std::exit(words.back() == std::string_view("--list") ? 0 : 2);
}

}  // namespace
}  // namespace holdfast

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  holdfast::choose_target({*argv, static_cast<std::size_t>(*argc)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    holdfast::run_target({reinterpret_cast<const char*>(bytes), size});
  } catch (const holdfast::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming)
