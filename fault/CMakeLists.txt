find_package(nlohmann_json REQUIRED)

holdfast_library(fault
  SOURCES catalogue.cc crash_loop.cc exported_table.cc frozen_file.cc
          group.cc lanes.cc manifest.cc membership.cc placement.cc
          row_chain.cc row_file.cc saved_weights.cc shard_file.cc stragglers.cc teams.cc
  PUBLIC holdfast_protocol holdfast_data
  PRIVATE nlohmann_json::nlohmann_json)
