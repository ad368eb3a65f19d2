holdfast_test(job SOURCES blocks_test.cc cluster_spec_test.cc job_file_test.cc limits_test.cc
  LIBRARIES holdfast_job)
