set(targets data_targets.cc other_targets.cc)

if(NOT HOLDFAST_FUZZ)
  holdfast_test(fuzz
    SOURCES mutation_test.cc ${targets}
    LIBRARIES holdfast_format_samples holdfast_model holdfast_protocol)
  # So that it is linted.
  add_library(fuzzer OBJECT EXCLUDE_FROM_ALL fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE holdfast_base)
  return()
endif()

find_package(Boost 1.81 REQUIRED)
find_package(BZip2 REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)

# Of the upper layers only the parsers are built: the rest needs OpenMP, and takes minutes.
set(others checkpoint/safetensors.cc core/net/frame_reader.cc core/net/receive_pool.cc
           core/protocol/codec.cc tests/formats/packing.cc
           tests/formats/reading.cc tests/formats/samples.cc tests/support/files.cc
           tests/formats/parquet_samples.cc tests/support/idx.cc)
list(TRANSFORM others PREPEND ${PROJECT_SOURCE_DIR}/)
add_executable(fuzzer fuzzer.cc ${targets} ${others})
set_target_properties(fuzzer PROPERTIES UNITY_BUILD OFF)
target_link_libraries(fuzzer PRIVATE holdfast_data Boost::headers JPEG::JPEG PNG::PNG ZLIB::ZLIB
                                     BZip2::BZip2 LibLZMA::LibLZMA ${ZSTD}
                                     nlohmann_json::nlohmann_json -fsanitize=fuzzer)
add_dependencies(fuzzer holdfast_arrow)
# Instrumented loops cannot be vectorised.
target_compile_options(holdfast_data PRIVATE -Wno-pass-failed)
target_compile_options(holdfast_params PRIVATE -Wno-pass-failed)
