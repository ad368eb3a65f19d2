holdfast_library(params
  SOURCES optimizer.cc progress.cc tree.cc versions.cc
  PUBLIC holdfast_base holdfast_compute holdfast_model)
