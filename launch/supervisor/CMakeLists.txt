find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(holdfast_supervisor PUBLIC HOLDFAST_VERSION="${PROJECT_VERSION}")
