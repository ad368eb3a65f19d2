find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# oneDNN's own CMake package would ask for OpenCL's headers, which nothing here uses.
find_library(DNNL dnnl REQUIRED)
find_path(DNNL_INCLUDE oneapi/dnnl/dnnl.hpp REQUIRED)

holdfast_library(
  # Highway includes each of these again for every instruction set.
  ALONE cpu/activations.cc cpu/bags.cc cpu/dense_matmul.cc cpu/losses.cc cpu/pairs.cc
        cpu/pooling.cc cpu/sequence_ops.cc cpu/sparse_matmul.cc cpu/standardize.cc
  # The rest of the GPU's code needs no CUDA.
  EXCEPT cuda/module/
  PRIVATE ${DNNL} hwy::hwy OpenMP::OpenMP_CXX)
target_include_directories(holdfast_compute SYSTEM PRIVATE ${DNNL_INCLUDE})

if(HOLDFAST_SANITIZE)
  # With a check for races at each load of the inner loop, a small model's step takes seconds.
  set_source_files_properties(cpu/dense_matmul.cc PROPERTIES
    COMPILE_OPTIONS "-O3;-fno-sanitize=thread")
endif()

if(HOLDFAST_HAS_CUDA)
  holdfast_module(cuda
    SOURCES cuda/module/cuda_accelerator.cc cuda/module/cudnn_convolver.cc cuda/module/launch.cu
    LIBRARIES cuda::cudart cuda::cublas cuda::cudnn)
endif()
