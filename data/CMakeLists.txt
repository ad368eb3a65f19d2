find_package(FastFloat REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_path(PROTOZERO protozero/pbf_reader.hpp REQUIRED)
find_path(DATE_HEADERS date/date.h REQUIRED)
find_library(ISAL isal REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)

holdfast_library(
  # They configure date.h and xxhash.h by macros.
  ALONE features/dates.cc features/id_maker.cc
  PRIVATE FastFloat::fast_float JPEG::JPEG PNG::PNG ${ISAL} ${UTF8PROC})
target_include_directories(holdfast_data SYSTEM PRIVATE ${DATE_HEADERS} ${PROTOZERO})
target_compile_options(holdfast_data PRIVATE -fopenmp-simd)
# After a failure, date.h rounds a variable that it has not set. Zero keeps that defined.
set_source_files_properties(features/dates.cc PROPERTIES COMPILE_OPTIONS
  "-ftrivial-auto-var-init=zero;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

# What `bench/run decoding` times.
add_executable(decoding_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/decoding.cc)
target_link_libraries(decoding_bench PRIVATE holdfast_data)
