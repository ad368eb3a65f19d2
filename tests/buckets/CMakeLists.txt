find_package(nlohmann_json 3.11 REQUIRED)

# What the Python tests beside this file run.
add_executable(bucket_driver driver.cc)
target_link_libraries(bucket_driver PRIVATE holdfast_storage nlohmann_json::nlohmann_json)
target_compile_options(bucket_driver PRIVATE -O0)
