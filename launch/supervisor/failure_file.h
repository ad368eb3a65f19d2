#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace holdfast {

inline constexpr const char* kRootVariable = "HOLDFAST_SAGEMAKER_ROOT";

/// Relative to `sagemaker_root`.
inline constexpr std::string_view kFailureFile = "output/failure";

/// SageMaker's /opt/ml, or the folder that the variable names; nothing outside SageMaker.
std::optional<std::filesystem::path> sagemaker_root();

/// Leaves `cause` where SageMaker takes a failed job's reason from. Elsewhere it does nothing. Any
/// thread may call it, and it never throws.
void note_failure(std::string_view cause);

}  // namespace holdfast
