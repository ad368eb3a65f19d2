find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(PRIVATE nlohmann_json::nlohmann_json)
