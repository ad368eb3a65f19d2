find_package(BZip2 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PNG REQUIRED)
find_path(PROTOZERO protozero/pbf_reader.hpp REQUIRED)
find_path(DATE_HEADERS date/date.h REQUIRED)
find_library(EXIF exif REQUIRED)
find_library(WEBP webp REQUIRED)
find_library(WEBPDEMUX webpdemux REQUIRED)
find_library(ISAL isal REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)
find_library(ZSTD zstd REQUIRED)

holdfast_library(
  # They configure date.h and xxhash.h by macros.
  ALONE features/dates.cc features/id_maker.cc
  EXCEPT arrow/
  PRIVATE FastFloat::fast_float JPEG::JPEG PNG::PNG ${ISAL} ${UTF8PROC})
target_link_libraries(holdfast_data PRIVATE
  BZip2::BZip2 LibLZMA::LibLZMA nlohmann_json::nlohmann_json OpenSSL::Crypto ${ZSTD}
  ${EXIF} ${WEBPDEMUX} ${WEBP})
target_include_directories(holdfast_data SYSTEM PRIVATE ${DATE_HEADERS} ${PROTOZERO})
target_compile_options(holdfast_data PRIVATE -fopenmp-simd)
# After a failure, date.h rounds a variable that it has not set. Zero keeps that defined.
set_source_files_properties(features/dates.cc PROPERTIES COMPILE_OPTIONS
  "-ftrivial-auto-var-init=zero;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

file(GLOB arrow_sources CONFIGURE_DEPENDS arrow/*.cc)
holdfast_module(arrow SOURCES ${arrow_sources} LIBRARIES arrow::parquet)
# Once installed, it has Arrow's libraries beside it.
set_target_properties(holdfast_arrow PROPERTIES UNITY_BUILD ${CMAKE_UNITY_BUILD}
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH OFF)
target_compile_options(holdfast_arrow PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# What `bench/run decoding` times.
add_executable(decoding_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/decoding.cc)
target_link_libraries(decoding_bench PRIVATE holdfast_data)
add_dependencies(decoding_bench holdfast_arrow)
