find_library(ISAL isal REQUIRED)

holdfast_library(data
  SOURCES
    byte_stream.cc data_file.cc dataset.cc decoder.cc format.cc idx.cc inflater.cc records.cc
  PUBLIC holdfast_job holdfast_storage
  PRIVATE ${ISAL})
target_compile_options(holdfast_data PRIVATE -fopenmp-simd)

target_sources(holdfast_data PRIVATE
  formats/example.cc formats/registry.cc formats/tfrecord.cc formats/tfrecord_frame.cc)
