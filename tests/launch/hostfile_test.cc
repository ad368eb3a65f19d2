#include "launch/launchers/hostfile.h"

#include <gmock/gmock.h>

#include "core/base/error.h"
#include "launch/launchers/passed_variables.h"

namespace holdfast::hostfile_test {
namespace {

using testing::ElementsAre;

TEST(RecoveryOptions, DependOnTheVersionOfOpenMpi) {
  EXPECT_THAT(recovery_options("mpirun (Open MPI) 4.1.4\n\nReport bugs to the list 9\n"),
              ElementsAre("--enable-recovery"));
  EXPECT_THAT(recovery_options("mpirun (OpenRTE) 3.1.6"), ElementsAre("--enable-recovery"));
  for (const char* version : {"mpirun (Open MPI) 5.0.11\n", "mpirun (Open MPI) 10.0.0a1\n"}) {
    EXPECT_THAT(recovery_options(version),
                ElementsAre("--runtime-options", "recoverable,error-nonzero-status=false"));
  }
}

TEST(RecoveryOptions, AnotherMpiIsRefusedWithWhatItSaid) {
  for (const std::string version :
       {"HYDRA build details:", "Intel(R) MPI Library for Linux* OS, Version 2021.9", "Open", ""}) {
    EXPECT_THAT([&] { recovery_options(version + "\nmore 4.1"); },
                testing::ThrowsMessage<InputError>(testing::EndsWith("says: " + version)));
  }
}

TEST(TrainArguments, HoldEveryOptionAndNoLoneColon) {
  EXPECT_THAT(train_arguments({}), ElementsAre("train"));
  EXPECT_THAT(train_arguments({.job_file = "job.toml",
                               .overrides = {"seed=1", "model.metrics=[accuracy, mse]"},
                               .model_dir = ":",
                               .cluster = {.workers = 3, .servers = 2, .role = Role::ps},
                               .from_step = 0}),
              ElementsAre("train", (std::filesystem::current_path() / "job.toml").string(),
                          "--model-dir=:", "--set=seed=1", "--set=model.metrics=[accuracy, mse]",
                          "--workers=3", "--ps=2", "--role=ps", "--from-step=0"));
}

std::vector<std::string> passed_of(const char* entry) {
  const std::vector<const char*> entries{entry, nullptr};
  return variables_to_pass(entries.data());
}

TEST(PassedVariables, AreThoseOfTheJobAndNoneOfOneHost) {
  for (const std::string name :
       {"HOLDFAST_KEY", "HOLDFAST_LOG_FORMAT", "HOLDFAST_BUCKET_TIMEOUT", "AWS_SECRET_ACCESS_KEY",
        "AWS_ENDPOINT_URL_S3", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG",
        "GCE_METADATA_HOST", "NO_GCE_CHECK", "STORAGE_EMULATOR_HOST", "CURL_CA_BUNDLE",
        "SSL_CERT_FILE", "https_proxy", "NO_PROXY", "LD_LIBRARY_PATH", "NCCL_SOCKET_IFNAME",
        "ONEDNN_MAX_CPU_ISA"}) {
    EXPECT_THAT(passed_of((name + "=a=b").c_str()), ElementsAre(name));
  }
  for (const char* entry : {"HOLDFAST_HOST=a", "NCCL_HOSTID=a", "CUDA_VISIBLE_DEVICES=0", "HOME=/a",
                            "PATH=/a", "GITHUB_TOKEN=a", "MY_AWS_KEY=a", "A=b_proxy"}) {
    EXPECT_THAT(passed_of(entry), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace holdfast::hostfile_test
