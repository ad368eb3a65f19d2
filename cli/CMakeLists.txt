find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

holdfast_library(cli
  SOURCES chaos.cc chaos_report.cc chaos_run.cc chaos_saboteur.cc chaos_schedule.cc chaos_victim.cc
          check.cc command_line.cc data_option.cc
          evaluate.cc predict.cc trained_model.cc status.cc stop.cc train.cc watched_job.cc
  PUBLIC holdfast_launch holdfast_onnx holdfast_serve
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_sources(holdfast_cli PRIVATE inspect.cc inspect_data.cc inspect_model.cc inspect_profile.cc
                                    export.cc program.cc serve.cc)
target_sources(holdfast_cli PRIVATE inspect_columns.cc inspect_features.cc inspect_job.cc
                                    inspect_job_text.cc inspect_names.cc inspect_sample.cc
                                    inspect_target.cc)

add_executable(holdfast main.cc)
target_link_libraries(holdfast PRIVATE holdfast_cli)
set_target_properties(holdfast PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
