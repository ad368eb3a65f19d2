holdfast_library(serve
  SOURCES drawing.cc prediction_text.cc predictor.cc
  PUBLIC holdfast_fault)
