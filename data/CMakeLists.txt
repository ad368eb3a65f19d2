find_package(FastFloat REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_path(PROTOZERO protozero/pbf_reader.hpp REQUIRED)
find_library(EXIF exif REQUIRED)
find_library(WEBP webp REQUIRED)
find_library(WEBPDEMUX webpdemux REQUIRED)
find_library(ISAL isal REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)

holdfast_library(
  # It configures xxhash.h by a macro.
  ALONE features/id_maker.cc
  PRIVATE FastFloat::fast_float JPEG::JPEG PNG::PNG ${ISAL} ${UTF8PROC})
target_link_libraries(holdfast_data PRIVATE ${EXIF} ${WEBPDEMUX} ${WEBP})
target_include_directories(holdfast_data SYSTEM PRIVATE ${PROTOZERO})
target_compile_options(holdfast_data PRIVATE -fopenmp-simd)

# What `bench/run decoding` times.
add_executable(decoding_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/decoding.cc)
target_link_libraries(decoding_bench PRIVATE holdfast_data)
