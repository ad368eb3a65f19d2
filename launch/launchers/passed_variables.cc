#include "launch/launchers/passed_variables.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

constexpr std::array kPassedPatterns{"HOLDFAST_*", "NO_COLOR",
                                     // Buckets, and the way to them.
                                     "AWS_*", "GOOGLE_*", "CLOUDSDK_*", "GCE_*", "NO_GCE_CHECK",
                                     "STORAGE_EMULATOR_HOST", "CLOUD_ML_JOB_ID", "CLOUD_RUN_JOB",
                                     "CURL_CA_BUNDLE", "SSL_CERT_*", "*_proxy", "*_PROXY",
                                     // Libraries.
                                     "LD_LIBRARY_PATH", "CUDA_*", "CUBLAS_*", "CUDNN_*", "NCCL_*",
                                     "ONEDNN_*", "DNNL_*", "OMP_*", "UCX_*", "FI_*", "TZDIR"};

constexpr std::array kPatternsOfOneHost{"HOLDFAST_HOST", "NCCL_HOSTID", "CUDA_VISIBLE_DEVICES",
                                        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"};

constexpr std::array kSecretPatterns{"*KEY*", "*SECRET*", "*TOKEN*", "*PASSWORD*"};

bool matches_any_pattern(const std::string& name, std::span<const char* const> patterns) {
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; });
}

}  // namespace

bool is_secret_variable(const std::string& name) {
  return matches_any_pattern(name, kSecretPatterns) ||
         environment(name.c_str()).value_or("").find('@') != std::string::npos;
}

std::vector<std::string> variables_to_pass(const char* const* entries) {
  std::vector<std::string> names;
  for (; *entries != nullptr; ++entries) {
    const std::string_view entry = *entries;
    std::string name(entry.substr(0, entry.find('=')));
    if (matches_any_pattern(name, kPassedPatterns) &&
        !matches_any_pattern(name, kPatternsOfOneHost)) {
      names.push_back(std::move(name));
    }
  }
  return names;
}

}  // namespace holdfast
