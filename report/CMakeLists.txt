find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)

holdfast_library(report
  SOURCES console.cc event.cc log_file.cc meter.cc result.cc status.cc
  PUBLIC holdfast_base holdfast_storage
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
