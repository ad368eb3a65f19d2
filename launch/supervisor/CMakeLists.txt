find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(holdfast_supervisor PUBLIC HOLDFAST_VERSION="${PROJECT_VERSION}")

# A source of its own, so that a new id compiles nothing else.
set(build_id ${CMAKE_CURRENT_BINARY_DIR}/build_id.cc)
add_custom_target(build_id
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -DOUTPUT=${build_id}
          "-DTOOLCHAIN=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_BUILD_TYPE}"
          -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  BYPRODUCTS ${build_id} COMMENT "Naming the build" VERBATIM)
target_sources(holdfast_supervisor PRIVATE ${build_id})
set_source_files_properties(${build_id} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(holdfast_supervisor build_id)
