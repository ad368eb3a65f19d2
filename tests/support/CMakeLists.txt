find_package(ZLIB REQUIRED)

add_library(holdfast_test_support STATIC files.cc idx.cc suspension.cc tfrecord.cc)
target_link_libraries(holdfast_test_support PUBLIC holdfast_base PRIVATE ZLIB::ZLIB)

add_library(holdfast_allocations STATIC allocations.cc)
target_link_libraries(holdfast_allocations PUBLIC holdfast_base)

# For tests that run the program itself.
find_package(nlohmann_json REQUIRED)
add_library(holdfast_job_harness STATIC job_test.cc process.cc sandbox.cc tf_cluster.cc traps.cc)
target_link_libraries(holdfast_job_harness
  PUBLIC holdfast_launch holdfast_test_support GTest::gmock nlohmann_json::nlohmann_json)
target_compile_options(holdfast_job_harness PRIVATE -O0)
target_compile_definitions(holdfast_job_harness
  PRIVATE HOLDFAST_PROGRAM_FOLDER="$<TARGET_FILE_DIR:holdfast>")
add_dependencies(holdfast_job_harness holdfast)
