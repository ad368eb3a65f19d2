find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)

holdfast_library(onnx
  SOURCES boxes.cc builder.cc calendar.cc convert.cc features.cc layers.cc lookup.cc resize.cc
          writer.cc
  PUBLIC holdfast_serve
  PRIVATE holdfast_data)
target_include_directories(holdfast_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
set_source_files_properties(writer.cc PROPERTIES
  COMPILE_DEFINITIONS HOLDFAST_VERSION="${PROJECT_VERSION}")
