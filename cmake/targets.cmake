# holdfast_library(NAME SOURCES ... [ALONE ...] [PUBLIC ...] [PRIVATE ...]): one folder, as
# holdfast_NAME. ALONE lists further sources, which must not be compiled in a batch.
function(holdfast_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;ALONE;PUBLIC;PRIVATE" ${ARGN})
  add_library(holdfast_${name} STATIC ${arg_SOURCES} ${arg_ALONE})
  set_source_files_properties(${arg_ALONE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(holdfast_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  # GCC takes a source in a batch for a header, whose classes may have no private types.
  target_compile_options(holdfast_${name} PRIVATE -Wall -Wextra -Werror
    -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(HOLDFAST_SANITIZE)
    # GCC gives false warnings on instrumented code.
    target_compile_options(holdfast_${name} PRIVATE -Wno-error)
  endif()
  target_link_libraries(holdfast_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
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
