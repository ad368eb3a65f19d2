find_package(Boost 1.81 REQUIRED)

holdfast_library(params
  SOURCES crew.cc divisor.cc gradient_coding.cc optimizer.cc progress.cc
          row_index.cc row_pool.cc row_sums.cc row_table.cc tree.cc versions.cc
  PUBLIC holdfast_base holdfast_compute holdfast_model
  PRIVATE Boost::headers)
set_source_files_properties(row_sums.cc PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
