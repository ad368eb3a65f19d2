set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)

holdfast_library(EXCEPT nccl/ PRIVATE MPI::MPI_C)
target_compile_definitions(holdfast_collectives PRIVATE OMPI_SKIP_MPICXX)

if(HOLDFAST_HAS_CUDA)
  holdfast_module(nccl SOURCES nccl/module.cc LIBRARIES cuda::nccl cuda::cudart)
endif()
