# It does the arithmetic of whole jobs, so it is optimised like the product.
add_library(emulated_gpu OBJECT emulated_gpu.cc emulated_libraries.cc)
target_link_libraries(emulated_gpu PUBLIC holdfast_base)
set_target_properties(emulated_gpu PROPERTIES POSITION_INDEPENDENT_CODE ON)

# A folder that LD_LIBRARY_PATH can put in the place of the modules and of NVIDIA's driver.
set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/emulated)
add_library(emulated_module MODULE emulated_module.cc ${PROJECT_SOURCE_DIR}/core/base/error.cc
                                   $<TARGET_OBJECTS:emulated_gpu>)
find_package(fmt REQUIRED)
target_include_directories(emulated_module PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(emulated_module PRIVATE fmt::fmt)
set_target_properties(emulated_module PROPERTIES
  OUTPUT_NAME holdfast_cuda LIBRARY_OUTPUT_DIRECTORY ${stand_ins})
if(HOLDFAST_HAS_CUDA)
  # The real NCCL module's code, on an emulation of NCCL itself.
  target_sources(emulated_module PRIVATE emulated_nccl.cc
                                         ${PROJECT_SOURCE_DIR}/collectives/nccl/module.cc)
  target_include_directories(emulated_module SYSTEM
    PRIVATE $<TARGET_PROPERTY:cuda::nccl,INTERFACE_INCLUDE_DIRECTORIES>)
endif()
add_custom_command(TARGET emulated_module POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libholdfast_cuda.so ${stand_ins}/libcuda.so.1
  COMMAND ${CMAKE_COMMAND} -E create_symlink libholdfast_cuda.so ${stand_ins}/libholdfast_nccl.so)

holdfast_test(gpu
  SOURCES bf16_test.cc comparison.cc convolutions_test.cc math_test.cc models_test.cc
          operations_test.cc resident_test.cc transfers_test.cc versions_test.cc
  LIBRARIES emulated_gpu holdfast_model)
add_dependencies(gpu_test modules)

holdfast_test(gpu_jobs SOURCES exchange_test.cc jobs_test.cc LIBRARIES holdfast_job_harness)
add_dependencies(gpu_jobs_test emulated_module)
target_compile_definitions(gpu_jobs_test PRIVATE HOLDFAST_STAND_INS="${stand_ins}"
                                                 HOLDFAST_HAS_CUDA=$<BOOL:${HOLDFAST_HAS_CUDA}>)
