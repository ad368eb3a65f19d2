find_package(Boost 1.81 REQUIRED CONFIG)
find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(PRIVATE Boost::headers nlohmann_json::nlohmann_json)
