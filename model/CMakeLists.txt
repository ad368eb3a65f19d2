find_package(nlohmann_json REQUIRED)

holdfast_library(model
  SOURCES evaluation.cc graph.cc id_finder.cc layers.cc model.cc model_json.cc network.cc parameters.cc
          safetensors.cc
  PUBLIC holdfast_base holdfast_compute holdfast_job
  PRIVATE nlohmann_json::nlohmann_json)
