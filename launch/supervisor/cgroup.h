#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

// This process's control groups, of version 1 or 2. Files that cannot be read mean no limit. `root`
// is the folder that has /proc and /sys in it.

namespace holdfast {

/// Where the files of `controller` may be, for this process's group and all around it, outermost
/// first. A container sees its own group as the outermost, so some of the folders may not exist.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root = "/");

/// The tightest CPU quota of those groups in cores, rounded up.
std::optional<std::uint32_t> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace holdfast
