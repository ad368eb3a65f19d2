# Finds CUDA 13 with cuBLAS, cuDNN and NCCL, as a system's toolkit or as NVIDIA's Python wheels.
# Sets HOLDFAST_HAS_CUDA, and makes the targets cuda::cudart, cuda::cublas, cuda::cudnn and
# cuda::nccl. CMake's own CUDA support does not know the wheels' layout, and would put nvcc's
# commands before clang-tidy.
set(HOLDFAST_CUDA AUTO CACHE STRING "Build the GPU modules: ON, OFF, or AUTO if there is a toolkit")
set(HOLDFAST_CUDA_ROOT "" CACHE PATH "A CUDA toolkit, or the folder nvidia/ of NVIDIA's wheels")

# Sets `missing` to the first part that is not there.
function(holdfast_find_cuda missing)
  set(roots ${HOLDFAST_CUDA_ROOT})
  if(HOLDFAST_CUDA_ROOT)
    list(APPEND roots ${HOLDFAST_CUDA_ROOT}/cu13 ${HOLDFAST_CUDA_ROOT}/cudnn
                      ${HOLDFAST_CUDA_ROOT}/nccl)
  endif()
  find_program(nvcc nvcc HINTS ${roots} ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin
               NO_CACHE)
  if(nvcc)
    execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE version)
  endif()
  if(NOT version MATCHES "release 13\\.")
    set(${missing} "nvcc 13" PARENT_SCOPE)
    return()
  endif()
  file(REAL_PATH ${nvcc} toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)

  # The wheels have no libraries without a version in their names.
  set(names cudart cublas cudnn nccl)
  set(headers cuda_runtime_api.h cublas_v2.h cudnn.h nccl.h)
  set(versions 13 13 9 2)
  foreach(name header version IN ZIP_LISTS names headers versions)
    find_path(${name}_include ${header} HINTS ${roots} ${toolkit} PATH_SUFFIXES include NO_CACHE)
    find_library(${name}_library lib${name}.so.${version} HINTS ${roots} ${toolkit}
                 PATH_SUFFIXES lib64 lib NO_CACHE)
    if(NOT ${name}_include OR NOT ${name}_library)
      set(${missing} "${header} with lib${name}.so.${version}" PARENT_SCOPE)
      return()
    endif()
    add_library(cuda::${name} SHARED IMPORTED)
    set_target_properties(cuda::${name} PROPERTIES IMPORTED_LOCATION ${${name}_library}
      INTERFACE_INCLUDE_DIRECTORIES "${${name}_include};${cudart_include}")
  endforeach()
  set(HOLDFAST_NVCC ${nvcc} PARENT_SCOPE)
endfunction()

set(has_cuda OFF)
if(HOLDFAST_CUDA)
  holdfast_find_cuda(missing_cuda)
  if(NOT missing_cuda)
    set(has_cuda ON)
  elseif(HOLDFAST_CUDA STREQUAL "AUTO")
    message(NOTICE "Building without GPU support: ${missing_cuda} was not found. See docs/gpu.md.")
  else()
    message(FATAL_ERROR "HOLDFAST_CUDA is on, and ${missing_cuda} was not found. See docs/gpu.md.")
  endif()
endif()
set(HOLDFAST_HAS_CUDA ${has_cuda} CACHE INTERNAL "The scripts read it")

# Machine code for T4, A100 and H100, and PTX for what comes after them. As on the host,
# multiply-adds are fused only where the source says so, and denormals count as zero.
function(holdfast_compile_kernels source result)
  cmake_path(GET source STEM stem)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cu.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${HOLDFAST_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20
            -O2 --fmad=false --ftz=true --expt-relaxed-constexpr -Werror all-warnings
            -gencode arch=compute_75,code=[sm_75,sm_80,sm_90,compute_75]
            -Xcompiler -fPIC -I${PROJECT_SOURCE_DIR}
            -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source} DEPFILE ${object}.d WORKING_DIRECTORY ${PROJECT_BINARY_DIR} VERBATIM)
  set(${result} ${object} PARENT_SCOPE)
endfunction()
