find_package(BZip2 REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(PNG REQUIRED)

add_library(holdfast_format_samples STATIC parquet_samples.cc
    packing.cc reading.cc samples.cc)
target_link_libraries(holdfast_format_samples
  PUBLIC holdfast_data holdfast_test_support PRIVATE JPEG::JPEG PNG::PNG)
target_link_libraries(holdfast_format_samples PRIVATE BZip2::BZip2 LibLZMA::LibLZMA ${ZSTD} ${WEBP})

add_dependencies(holdfast_format_samples holdfast_arrow)

holdfast_test(formats
  SOURCES parquet_test.cc
    image_test.cc label_map_test.cc libsvm_test.cc numpy_test.cc real_files_test.cc
    compression_test.cc encoding_test.cc json_test.cc
    table_numbers_test.cc table_rows_test.cc table_test.cc
  LIBRARIES holdfast_format_samples)
holdfast_test(inspect SOURCES inspect_test.cc proposed_job_test.cc
  LIBRARIES holdfast_format_samples holdfast_job_harness)
target_compile_definitions(inspect_test PRIVATE
  HOLDFAST_TUTORIAL="${PROJECT_SOURCE_DIR}/docs/tutorial.md")
