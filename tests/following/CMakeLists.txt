holdfast_test(following
  SOURCES arrivals_test.cc jobs_test.cc
  LIBRARIES holdfast_data holdfast_fault holdfast_job_harness)
