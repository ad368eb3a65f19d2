# holdfast_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]): one folder, as holdfast_NAME.
function(holdfast_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(holdfast_${name} STATIC ${arg_SOURCES})
  target_include_directories(holdfast_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(holdfast_${name} PRIVATE -Wall -Wextra -Werror
                                                  -Wno-missing-field-initializers)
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
