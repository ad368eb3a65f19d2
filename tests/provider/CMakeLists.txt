add_executable(line_fit line_fit.cc)
target_link_libraries(line_fit PRIVATE holdfast_supervisor)
target_compile_options(line_fit PRIVATE -O0)

holdfast_test(provider SOURCES description_test.cc provider_test.cc LIBRARIES holdfast_job_harness)
add_dependencies(provider_test line_fit)
target_compile_definitions(provider_test PRIVATE HOLDFAST_LINE_FIT="$<TARGET_FILE:line_fit>")

add_test(NAME Layers.AreEnforced COMMAND ${CMAKE_COMMAND} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/tree
                                         -P ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.cmake)
