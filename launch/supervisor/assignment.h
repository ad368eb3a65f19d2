#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/manifest.h"
#include "core/net/net_options.h"
#include "core/storage/model_directory.h"
#include "fault/planner.h"
#include "launch/supervisor/device_plan.h"
#include "report/json.h"

namespace holdfast {

/// All that a process of the job is told at its start. A supervisor hands it to each child through
/// a descriptor, since it holds the key, and a job file may change while the job runs.
struct Assignment {
  Recipe recipe;

  std::string model_dir;
  JobKey key;
  Identity identity;
  /// As in ProcessConfig.
  Address master;
  Term term = Term::none;
  std::optional<Address> chief;
  Duration lease_length{};
  /// Where the supervisor takes its worker's blocks, if it holds an MPI rank.
  std::optional<Address> relay;

  /// What each server of this host may spend on tables.
  std::uint64_t table_bytes = 0;
  bool is_terminal = false;
  DevicePlan devices;
  /// Where the master serves the job's page, if it does, and what a browser calls that.
  std::optional<Address> page;
  std::string page_url;
  /// For a model directory in a file system.
  std::optional<WriteFence> fence;
};

std::string to_json(const Assignment& assignment);
/// Throws InputError.
Assignment assignment_from_json(std::string_view text);

/// Tells a job from any other, wherever its data lies.
std::uint64_t digest_of(const Job& job);

ProcessConfig config_for(const Assignment& assignment);
NetOptions net_options_for(const Assignment& assignment, const ProcessConfig& config, Log log);

/// A list of GPUs as JSON, and back.
Json gpu_fields(std::span<const Gpu> gpus);
std::vector<Gpu> gpus_in(const Json& list);

}  // namespace holdfast
