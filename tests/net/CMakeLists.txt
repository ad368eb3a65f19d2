add_library(holdfast_net_harness STATIC harness.cc)
target_link_libraries(holdfast_net_harness PUBLIC holdfast_net)

holdfast_test(net
  SOURCES event_loop_test.cc link_test.cc sealed_box_test.cc socket_test.cc stranger_test.cc
  LIBRARIES holdfast_net_harness)
holdfast_test(net_allocation SOURCES allocation_test.cc LIBRARIES holdfast_net_harness holdfast_allocations)
