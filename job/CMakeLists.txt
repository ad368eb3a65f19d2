find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

holdfast_library(job
  SOURCES blocks.cc cluster_spec.cc data_migration.cc data_schema.cc detector_schema.cc features.cc
          job_file.cc json_text.cc model_migration.cc model_schema.cc optimizer_schema.cc
          references.cc schema.cc setting.cc table.cc
          toml_text.cc value.cc window_schema.cc
  PUBLIC holdfast_base
  PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
