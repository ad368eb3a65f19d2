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
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${name} TIMEOUT 300)
endfunction()
