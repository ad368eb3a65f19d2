holdfast_test(master SOURCES early_stopping_test.cc profiler_test.cc
              LIBRARIES holdfast_master holdfast_worker)
