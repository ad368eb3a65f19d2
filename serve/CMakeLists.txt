holdfast_library(serve
  SOURCES prediction_text.cc predictor.cc
  PUBLIC holdfast_fault)
