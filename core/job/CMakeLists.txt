find_package(nlohmann_json 3.11 REQUIRED)
find_package(tomlplusplus REQUIRED)

holdfast_library(PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
