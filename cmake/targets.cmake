# holdfast_library([ALONE ...] [EXCEPT ...] [PUBLIC ...] [PRIVATE ...]): the current folder's library,
# as cmake/layers.cmake lists it, from every source that it has. ALONE names sources that must not
# be compiled in a batch, EXCEPT files or subfolders to leave out, and the others outside libraries.
function(holdfast_library)
  cmake_parse_arguments(arg "" "" "ALONE;EXCEPT;PUBLIC;PRIVATE" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  holdfast_targets_of(target ${folder})
  holdfast_targets_of(used ${HOLDFAST_USES_${folder}})

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  foreach(layer IN LISTS HOLDFAST_LAYERS)
    if(layer MATCHES "^${folder}/(.+)")
      list(APPEND arg_EXCEPT ${CMAKE_MATCH_1}/)
    endif()
  endforeach()
  foreach(prefix IN LISTS arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${prefix}")
  endforeach()

  add_library(${target} STATIC ${sources})
  set_source_files_properties(${arg_ALONE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  # GCC takes a source in a batch for a header, whose classes may have no private types.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Werror
    -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(HOLDFAST_SANITIZE)
    # GCC gives false warnings on instrumented code.
    target_compile_options(${target} PRIVATE -Wno-error)
  endif()
  target_link_libraries(${target} PUBLIC ${used} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# holdfast_targets_of(RESULT FOLDER...): the names of those folders' libraries.
function(holdfast_targets_of result)
  list(TRANSFORM ARGN REPLACE "^(.*/)?([^/]+)$" "holdfast_\\2" OUTPUT_VARIABLE targets)
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# holdfast_test(NAME SOURCES ... LIBRARIES ...): a GoogleTest program, NAME_test, labelled NAME.
function(holdfast_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} holdfast_test_support GTest::gmock
                                             GTest::gtest_main)
  # Assertion macros are slow to optimise, and the code under test is in the libraries.
  target_compile_options(${name}_test PRIVATE -O0)
  set(seconds 300)
  if(HOLDFAST_SANITIZE)
    set(seconds 2400)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST
                       PROPERTIES LABELS ${name} TIMEOUT ${seconds})
endfunction()

# Programs find the modules as they would a library: see core/base/module.h.
set(HOLDFAST_MODULE_DIR ${PROJECT_BINARY_DIR}/modules)
list(APPEND CMAKE_BUILD_RPATH ${HOLDFAST_MODULE_DIR})
add_custom_target(modules)

# holdfast_module(NAME SOURCES ... [LIBRARIES ...]): libholdfast_NAME.so, to be loaded at run time.
# It links none of the project's archives: it has their headers, core/base/error.cc and fmt.
function(holdfast_module name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  find_package(fmt REQUIRED)
  set(sources ${PROJECT_SOURCE_DIR}/core/base/error.cc)
  foreach(source IN LISTS arg_SOURCES)
    if(source MATCHES "\\.cu$")
      holdfast_compile_kernels(${source} source)
    endif()
    list(APPEND sources ${source})
  endforeach()
  add_library(holdfast_${name} MODULE ${sources})
  target_include_directories(holdfast_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(holdfast_${name} PRIVATE -Wall -Wextra -Werror
                                                  -Wno-missing-field-initializers)
  target_link_libraries(holdfast_${name} PRIVATE ${arg_LIBRARIES} fmt::fmt)
  # Clang links a sanitizer's runtime into the program alone.
  if(NOT HOLDFAST_SANITIZE)
    target_link_options(holdfast_${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(holdfast_${name} PROPERTIES UNITY_BUILD OFF
    LIBRARY_OUTPUT_DIRECTORY ${HOLDFAST_MODULE_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(modules holdfast_${name})
  set_property(GLOBAL APPEND PROPERTY HOLDFAST_MODULES holdfast_${name})
endfunction()
