cmake_minimum_required(VERSION 3.25)
project(holdfast VERSION 0.1.0 LANGUAGES C CXX)

option(HOLDFAST_TESTS "Build the tests" ON)
option(HOLDFAST_FUZZ "Build only the fuzzer, as scripts/fuzz does" OFF)
set(HOLDFAST_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

if(HOLDFAST_FUZZ)
  foreach(folder IN ITEMS base api job storage data tests/fuzz)
    add_subdirectory(${folder})
  endforeach()
  return()
endif()

include(cmake/cuda.cmake)

# From the bottom layer up: a folder depends only on those before it.
set(folders base api job net storage compute data model params protocol fault collectives report master worker
            ps allreduce launch serve onnx cli)
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
include(cmake/install.cmake)

if(HOLDFAST_TESTS)
  add_subdirectory(scripts)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  # Found rather than listed, so that no folder of tests can be forgotten.
  file(GLOB suites CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
  foreach(suite IN LISTS suites)
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endif()
