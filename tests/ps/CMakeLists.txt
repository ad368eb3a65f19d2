add_library(holdfast_ps_harness STATIC harness.cc)
target_link_libraries(holdfast_ps_harness PUBLIC holdfast_ps)
target_compile_options(holdfast_ps_harness PRIVATE -O0)

holdfast_test(ps SOURCES async_test.cc checkpoint_test.cc clipping_test.cc follower_test.cc sync_test.cc
              LIBRARIES holdfast_ps_harness)
holdfast_test(ps_allocation SOURCES allocation_test.cc LIBRARIES holdfast_ps_harness holdfast_allocations)
