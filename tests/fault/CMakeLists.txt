holdfast_test(fault
  SOURCES checkpoint_interval_test.cc detection_test.cc rate_limiter_test.cc recovery_plan_test.cc
          teams_test.cc
  LIBRARIES holdfast_fault)
