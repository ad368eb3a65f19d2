#include "core/base/ids.h"

#include <fmt/core.h>

#include <array>

namespace holdfast {
namespace {

constexpr std::array<std::string_view, 4> kRoleNames = {"master", "ps", "worker", "evaluator"};

}  // namespace

std::string_view to_string(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

std::optional<Role> parse_role(std::string_view name) {
  for (std::size_t i = 0; i < kRoleNames.size(); ++i) {
    if (kRoleNames[i] == name) return static_cast<Role>(i);
  }
  return std::nullopt;
}

std::string to_string(ReplicaName name) {
  if (name.role == Role::master) return "master";
  return fmt::format("{} {}", to_string(name.role), name.index);
}

}  // namespace holdfast
