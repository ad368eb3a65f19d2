find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

add_library(holdfast_format_samples STATIC reading.cc samples.cc)
target_link_libraries(holdfast_format_samples
  PUBLIC holdfast_data holdfast_test_support PRIVATE JPEG::JPEG PNG::PNG ${WEBP})

holdfast_test(formats
  SOURCES image_test.cc label_map_test.cc libsvm_test.cc numpy_test.cc real_files_test.cc
    table_test.cc
  LIBRARIES holdfast_format_samples)
holdfast_test(inspect SOURCES inspect_test.cc proposed_job_test.cc
  LIBRARIES holdfast_format_samples holdfast_job_harness)
target_compile_definitions(inspect_test PRIVATE
  HOLDFAST_TUTORIAL="${PROJECT_SOURCE_DIR}/docs/tutorial.md")
