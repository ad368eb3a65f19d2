set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)

holdfast_library(EXCEPT mpi/ nccl/)

holdfast_module(mpi SOURCES mpi/channel.cc mpi/session.cc LIBRARIES MPI::MPI_C)
target_compile_definitions(holdfast_mpi PRIVATE OMPI_SKIP_MPICXX)

if(HOLDFAST_HAS_CUDA)
  holdfast_module(nccl SOURCES nccl/module.cc LIBRARIES cuda::nccl cuda::cudart)
endif()
