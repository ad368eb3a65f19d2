set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(collectives_member member.cc member_main.cc notes.cc)
target_link_libraries(collectives_member
  PRIVATE holdfast_collectives holdfast_compute holdfast_test_support MPI::MPI_C)
target_compile_definitions(collectives_member PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(collectives_member PRIVATE -O1)

holdfast_test(collectives SOURCES collectives_test.cc LIBRARIES holdfast_job_harness)
add_dependencies(collectives_test collectives_member modules emulated_module)
target_compile_definitions(collectives_test PRIVATE HOLDFAST_STAND_INS="${PROJECT_BINARY_DIR}/tests/gpu/emulated"
                                                    HOLDFAST_HAS_CUDA=$<BOOL:${HOLDFAST_HAS_CUDA}>)
