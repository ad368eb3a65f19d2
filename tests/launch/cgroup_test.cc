#include "launch/supervisor/cgroup.h"

#include <gtest/gtest.h>

#include "tests/support/files.h"

namespace holdfast::cgroup_test {
namespace {

class CpuQuota : public testing::Test {
 protected:
  void write(const std::string& name, std::string_view text) {
    std::filesystem::create_directories((root_ / name).parent_path());
    write_file(root_ / name, text);
  }
  std::optional<std::uint32_t> quota() const { return cpu_quota(root_.path()); }

  ScratchFolder root_;
};

TEST_F(CpuQuota, IsTheTightestAroundTheProcessRoundedUp) {
  EXPECT_EQ(quota(), std::nullopt);
  write("proc/self/cgroup", "0::/pod/a:b\n");
  write("sys/fs/cgroup/pod/a:b/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/pod/cpu.max", "400000 100000\n");
  EXPECT_EQ(quota(), 4);
  write("sys/fs/cgroup/pod/a:b/cpu.max", "125000 50000\n");
  EXPECT_EQ(quota(), 3);
  write("sys/fs/cgroup/cpu.max", "1000 100000\n");
  EXPECT_EQ(quota(), 1);
}

TEST_F(CpuQuota, OfVersion1IsFoundOnAHostAndInAContainer) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  const auto set = [&](const std::string& group, std::string_view microseconds) {
    write("sys/fs/cgroup/cpu/" + group + "cpu.cfs_quota_us", microseconds);
    write("sys/fs/cgroup/cpu/" + group + "cpu.cfs_period_us", "100000\n");
  };
  set("other/", "100000\n");
  set("", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  set("", "600000\n");
  EXPECT_EQ(quota(), 6);
  set("docker/1f/", "200000\n");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace holdfast::cgroup_test
