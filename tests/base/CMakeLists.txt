holdfast_test(base SOURCES awake_clock_test.cc base_test.cc thread_pool_test.cc
              LIBRARIES holdfast_base)
