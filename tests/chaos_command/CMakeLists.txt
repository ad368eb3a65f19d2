find_package(nlohmann_json REQUIRED)

holdfast_test(chaos_command
  SOURCES command_test.cc schedule_test.cc
  LIBRARIES holdfast_cli nlohmann_json::nlohmann_json)
target_compile_definitions(chaos_command_test PRIVATE HOLDFAST_PROGRAM="$<TARGET_FILE:holdfast>")
add_dependencies(chaos_command_test holdfast)
