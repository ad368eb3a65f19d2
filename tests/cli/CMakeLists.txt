holdfast_test(cli
  SOURCES bad_input_test.cc commands_test.cc console_test.cc format_test.cc ids_test.cc joined_sequences_test.cc
          limits_test.cc resume_test.cc safekeeping_test.cc scores_test.cc
  LIBRARIES holdfast_job_harness)
target_compile_definitions(cli_test PRIVATE
  HOLDFAST_EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
  HOLDFAST_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

holdfast_test(vectors SOURCES vectors_test.cc LIBRARIES holdfast_job_harness holdfast_predict)
target_compile_definitions(vectors_test PRIVATE HOLDFAST_DOCS="${PROJECT_SOURCE_DIR}/docs")
