holdfast_test(master SOURCES allowance_test.cc early_stopping_test.cc profiler_test.cc
              LIBRARIES holdfast_master holdfast_worker)
