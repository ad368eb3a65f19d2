set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)

add_library(collectives_member_parts OBJECT checks.cc meeting.cc member.cc)
target_link_libraries(collectives_member_parts
  PUBLIC holdfast_collectives holdfast_test_support MPI::MPI_C)
target_compile_definitions(collectives_member_parts PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(collectives_member_parts PRIVATE -O1)
add_executable(collectives_member)
target_link_libraries(collectives_member PRIVATE collectives_member_parts)

holdfast_test(collectives SOURCES collectives_test.cc transport_group_test.cc
              LIBRARIES holdfast_collectives holdfast_job_harness)
add_dependencies(collectives_test collectives_member modules)

if(HOLDFAST_HAS_CUDA)
  # The program's own definitions go before those of the libraries that the module is linked with.
  add_executable(collectives_stand_in stand_in.cc)
  target_link_libraries(collectives_stand_in PRIVATE collectives_member_parts)
  target_include_directories(collectives_stand_in SYSTEM
    PRIVATE $<TARGET_PROPERTY:cuda::nccl,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_options(collectives_stand_in
    PRIVATE LINKER:--export-dynamic-symbol=nccl* LINKER:--export-dynamic-symbol=cuda*)
  target_compile_options(collectives_stand_in PRIVATE -O0)
  add_dependencies(collectives_test collectives_stand_in)
endif()
