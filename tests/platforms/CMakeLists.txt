# SageMaker's and Google's contracts need a bucket, and are tested in tests/buckets.
holdfast_test(platforms SOURCES platforms_test.cc LIBRARIES holdfast_job_harness)
target_compile_definitions(platforms_test PRIVATE
  HOLDFAST_SOURCE="${PROJECT_SOURCE_DIR}" HOLDFAST_BUILD="${PROJECT_BINARY_DIR}")
