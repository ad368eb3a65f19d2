# An object library, as an archive's `register_classes` would lose to the default.
add_library(sample_classes OBJECT sample_classes.cc)
target_link_libraries(sample_classes PRIVATE holdfast_api)

add_executable(holdfast-samples ${PROJECT_SOURCE_DIR}/cli/main.cc)
target_link_libraries(holdfast-samples PRIVATE sample_classes holdfast_cli)

holdfast_test(extension
  SOURCES layer_test.cc package_test.cc reader_test.cc
  LIBRARIES sample_classes holdfast_format_samples holdfast_job_harness)
add_dependencies(extension_test holdfast-samples)
target_compile_definitions(extension_test PRIVATE
  HOLDFAST_SAMPLES="$<TARGET_FILE:holdfast-samples>" HOLDFAST_BUILD="${PROJECT_BINARY_DIR}"
  HOLDFAST_EXAMPLE="${PROJECT_SOURCE_DIR}/examples/extension" HOLDFAST_CMAKE="${CMAKE_COMMAND}"
  HOLDFAST_COMPILER="${CMAKE_CXX_COMPILER}" HOLDFAST_GENERATOR="${CMAKE_GENERATOR}")

# So that it is linted.
add_library(extension_example OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/examples/extension/tides.cc)
target_include_directories(extension_example PRIVATE ${PROJECT_SOURCE_DIR}/include)
