find_package(nlohmann_json REQUIRED)

holdfast_library(fault
  SOURCES catalogue.cc crash_loop.cc lanes.cc manifest.cc membership.cc placement.cc shard_file.cc stragglers.cc
  PUBLIC holdfast_protocol holdfast_data
  PRIVATE nlohmann_json::nlohmann_json)
