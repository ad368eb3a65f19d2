find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)

holdfast_library()
target_include_directories(holdfast_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(holdfast_onnx PRIVATE HOLDFAST_VERSION="${PROJECT_VERSION}")
