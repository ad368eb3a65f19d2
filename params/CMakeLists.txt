holdfast_library(params
  SOURCES optimizer.cc
  PUBLIC holdfast_base holdfast_compute holdfast_model)
