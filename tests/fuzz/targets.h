#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// A parser, with inputs to start from.
struct FuzzTarget {
  std::string_view name;
  /// Throws Error for input that the parser refuses. Anything else that ends it is a bug.
  void (*run)(std::string_view input);
  /// The parser accepts each.
  std::vector<std::string> seeds;
};

std::vector<FuzzTarget> data_targets();
/// Job files, TF_CONFIG, weights and the wire.
std::vector<FuzzTarget> other_targets();

inline std::vector<FuzzTarget> fuzz_targets() {
  std::vector<FuzzTarget> targets = data_targets();
  for (FuzzTarget& target : other_targets()) targets.push_back(std::move(target));
  return targets;
}

}  // namespace holdfast
