#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/inspect/profile.h"

namespace holdfast {

enum class TaskKind : std::uint8_t { classification, regression };

/// The column that a proposed job predicts.
struct TargetPlan {
  /// As the job file spells it.
  std::string column;
  /// In order. None for a quantity.
  std::vector<std::string> classes;
  /// Each spelling with its class, if a class has several.
  std::map<std::string, std::size_t> spellings;
  /// Its words for no value.
  std::vector<std::string> missing;
  std::uint64_t rows_without_value = 0;
  /// It holds few whole numbers, which could be taken either way.
  bool is_task_guessed = false;
  /// A positive quantity with a long tail, whose few largest values would decide all of the loss.
  bool is_skewed = false;

  bool is_class(const std::string& text) const;
};

/// The index of the column that the user calls `name`. Throws InputError, naming the nearest.
std::size_t find_target(std::span<const KeyProfile> profiles, const std::string& name);

/// Throws InputError if the column cannot be learnt, or not as `task`.
TargetPlan plan_target(const KeyProfile& profile, std::optional<TaskKind> task);

}  // namespace holdfast
