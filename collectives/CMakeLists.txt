set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)

holdfast_library(collectives
  SOURCES all_reduce.cc gpu_exchange.cc host_exchange.cc mpi_channel.cc mpi_relay.cc nccl.cc
          nccl_link.cc
  PUBLIC holdfast_protocol
  PRIVATE MPI::MPI_C)
target_compile_definitions(holdfast_collectives PRIVATE OMPI_SKIP_MPICXX)

if(HOLDFAST_HAS_CUDA)
  holdfast_module(nccl SOURCES nccl/module.cc LIBRARIES cuda::nccl cuda::cudart)
endif()
