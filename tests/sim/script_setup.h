#pragma once

#include <string_view>

#include "tests/sim/scenario.h"
#include "tests/sim/script.h"

namespace holdfast::sim {

/// Throws ScriptError.
ReplicaName parse_replica(std::string_view word);

/// What a script says before it launches a host. The functions that take words are its commands,
/// and throw ScriptError.
class ScriptSetup {
 public:
  ScriptSetup();

  void set_job(Words words);
  void set_toy(Words words);
  void add_host(Words words);

  /// Throws ScriptError without a master, and InputError for a bad setting.
  Scenario scenario() const;

 private:
  /// As --set takes them.
  Lines settings_;
  bool has_tables_ = false;
  bool has_evaluation_ = false;
  /// Its toy has no job and no layout yet.
  Scenario scenario_;
};

}  // namespace holdfast::sim
