cmake_minimum_required(VERSION 3.25)
project(holdfast VERSION 0.1.0 LANGUAGES NONE)
if(SKBUILD)
  include(cmake/packages.cmake)
  holdfast_require_packages()
endif()
enable_language(C CXX)

option(HOLDFAST_TESTS "Build the tests" ON)
option(HOLDFAST_FUZZ "Build only the fuzzer, as scripts/fuzz does" OFF)
set(HOLDFAST_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/layers.cmake)
include(cmake/targets.cmake)
include(cmake/arrow.cmake)

if(HOLDFAST_FUZZ)
  foreach(folder IN ITEMS core/base core/math core/job core/storage core/params core/provider
                          model/api data tests/fuzz)
    add_subdirectory(${folder})
  endforeach()
  return()
endif()

include(cmake/cuda.cmake)

foreach(folder IN LISTS HOLDFAST_LAYERS)
  add_subdirectory(${folder})
endforeach()
add_custom_target(check_layers
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P cmake/check_layers.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Checking the layers" VERBATIM)
add_dependencies(holdfast check_layers)
include(cmake/install.cmake)
include(cmake/wheel.cmake)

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
