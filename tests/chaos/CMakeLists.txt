holdfast_test(chaos
  SOURCES allreduce_test.cc teams_test.cc autoencoder_test.cc detector_test.cc
          async_test.cc bad_moment_test.cc disk_test.cc evaluation_test.cc half_push_test.cc host_loss_test.cc
          box_counts_test.cc clipping_test.cc compression_test.cc hostfile_test.cc images_test.cc
          incurable_test.cc launchers_test.cc mnist_test.cc network_test.cc takeover_test.cc
          relay.cc replica_loss_test.cc stranger_test.cc streaming_test.cc tables_test.cc
          tf_config_test.cc forecaster_test.cc
  LIBRARIES holdfast_format_samples holdfast_job_harness)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)
add_library(mpi_recorder MODULE mpi_recorder.cc)
target_link_libraries(mpi_recorder PRIVATE MPI::MPI_C)
target_compile_definitions(mpi_recorder PRIVATE OMPI_SKIP_MPICXX)
target_compile_definitions(chaos_test PRIVATE HOLDFAST_MPI_RECORDER="$<TARGET_FILE:mpi_recorder>"
                                              HOLDFAST_PROGRAM="$<TARGET_FILE:holdfast>")
add_dependencies(chaos_test mpi_recorder)
