set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)

holdfast_library(collectives
  SOURCES mpi_group.cc nccl_group.cc pairwise_group.cc transport_group.cc
  PUBLIC holdfast_net
  PRIVATE holdfast_compute MPI::MPI_C)
target_compile_definitions(holdfast_collectives PRIVATE OMPI_SKIP_MPICXX)

if(HOLDFAST_HAS_CUDA)
  holdfast_module(nccl SOURCES nccl/module.cc nccl/session.cc LIBRARIES cuda::nccl cuda::cudart)
endif()
