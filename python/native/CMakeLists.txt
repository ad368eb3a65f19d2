find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(EXCEPT c_call.cc PUBLIC nlohmann_json::nlohmann_json)
target_compile_options(holdfast_native PRIVATE -fopenmp-simd)

# What the Python package opens. It exports the C interface alone, so that nothing in it can clash
# with PyTorch's libraries.
add_library(holdfast_python MODULE c_call.cc)
target_link_libraries(holdfast_python PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,holdfast_native>)
target_link_options(holdfast_python PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(holdfast_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
