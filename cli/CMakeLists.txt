find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(EXCEPT main.cc PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(holdfast main.cc)
target_link_libraries(holdfast PRIVATE holdfast_cli)
set_target_properties(holdfast PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
