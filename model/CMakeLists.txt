find_package(nlohmann_json REQUIRED)

holdfast_library(model
  SOURCES clipping.cc evaluation.cc graph.cc head.cc histogram.cc id_finder.cc metrics.cc
          model.cc model_json.cc network.cc offloaded_model.cc parameters.cc
          baseline.cc head_sums.cc safetensors.cc target_units.cc
          layers/dense.cc layers/draft.cc layers/inputs.cc layers/interactions.cc layers/joins.cc
          layers/tables.cc
          layers/augment.cc layers/batch_norm.cc layers/convolution.cc layers/images.cc
          layers/pooling.cc layers/ssd.cc
          detection/anchors.cc detection/detector.cc detection/precision_meter.cc detection/view.cc
          layers/custom.cc layers/custom_check.cc layers/custom_options.cc layers/custom_setup.cc
          layers/layer_norm.cc layers/recurrent.cc
  PUBLIC holdfast_base holdfast_compute holdfast_job holdfast_storage
  PRIVATE holdfast_api nlohmann_json::nlohmann_json)
set_source_files_properties(parameters.cc PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
