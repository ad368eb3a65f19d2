holdfast_test(launch SOURCES cgroup_test.cc hostfile_test.cc launchers_test.cc
              LIBRARIES holdfast_launch)
holdfast_test(kept_work SOURCES best_model_test.cc directory_test.cc warm_start_test.cc
              LIBRARIES holdfast_job_harness)
