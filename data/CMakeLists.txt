find_library(ISAL isal REQUIRED)

holdfast_library(data
  SOURCES data_file.cc dataset.cc decoder.cc gzip_reader.cc idx.cc records.cc
  PUBLIC holdfast_job
  PRIVATE ${ISAL})
target_compile_options(holdfast_data PRIVATE -fopenmp-simd)
