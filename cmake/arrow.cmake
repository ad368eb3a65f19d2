# Finds Apache Arrow in the folder of the Python package pyarrow, and makes the target
# arrow::parquet. Debian has no Arrow, and pyarrow's libraries need only the C and C++ runtimes.
set(HOLDFAST_ARROW_ROOT "" CACHE PATH "The folder pyarrow/; by default, that which Python imports")
set(arrow_root ${HOLDFAST_ARROW_ROOT})
if(NOT arrow_root)
  find_package(Python COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(*pyarrow.__path__)"
                  OUTPUT_VARIABLE arrow_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

set(HOLDFAST_ARROW_LIBRARIES ${arrow_root}/libparquet.so.2700 ${arrow_root}/libarrow.so.2700)
if(NOT EXISTS ${arrow_root}/libparquet.so.2700)
  message(FATAL_ERROR "Holdfast needs the libraries of pyarrow 27. Run scripts/build, or "
                      "`pip install -r scripts/arrow-requirements.txt`, or set HOLDFAST_ARROW_ROOT.")
endif()
file(GLOB HOLDFAST_ARROW_NOTICES ${arrow_root}-*.dist-info/licenses/*.txt)

add_library(arrow::parquet INTERFACE IMPORTED)
target_include_directories(arrow::parquet INTERFACE ${arrow_root}/include)
target_link_libraries(arrow::parquet INTERFACE ${HOLDFAST_ARROW_LIBRARIES})
