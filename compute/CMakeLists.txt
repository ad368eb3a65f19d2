find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# oneDNN's own CMake package would ask for OpenCL's headers, which nothing here uses.
find_library(DNNL dnnl REQUIRED)
find_path(DNNL_INCLUDE oneapi/dnnl/dnnl.hpp REQUIRED)

holdfast_library(compute
  # Highway includes each of these again for every instruction set.
  ALONE cpu/activations.cc cpu/bags.cc cpu/bf16.cc cpu/losses.cc cpu/pairs.cc cpu/pooling.cc
        cpu/sequence_ops.cc cpu/sparse_products.cc cpu/standardize.cc cpu/update.cc cpu/vector.cc
  SOURCES cpu/anchor_loss.cc cpu/bf16_factors.cc cpu/bf16_products.cc cpu/convolutions.cc
          cpu/cpu_device.cc cpu/distort.cc cpu/image_ops.cc cpu/products.cc crossing.cc vector_math.cc
          # All of the GPU's code that needs no CUDA.
          cuda/conversions.cc cuda/gpu_bags.cc cuda/gpu_convolution.cc cuda/gpu_device.cc
          cuda/gpu_image_ops.cc
          cuda/gpu_math.cc cuda/gpu_memory.cc cuda/gpu_sequence_ops.cc cuda/gpu_update.cc
          cuda/gpus.cc cuda/stager.cc cuda/transfers.cc cuda/winograd.cc cuda/workbench.cc
  PUBLIC holdfast_base
  PRIVATE ${DNNL} hwy::hwy OpenMP::OpenMP_CXX)
target_include_directories(holdfast_compute SYSTEM PRIVATE ${DNNL_INCLUDE})

if(HOLDFAST_HAS_CUDA)
  holdfast_module(cuda
    SOURCES cuda/module/cuda_accelerator.cc cuda/module/cudnn_convolver.cc cuda/module/launch.cu
    LIBRARIES cuda::cudart cuda::cublas cuda::cudnn)
endif()
