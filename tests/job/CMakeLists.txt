holdfast_test(job SOURCES cluster_spec_test.cc job_file_test.cc LIBRARIES holdfast_job)
