holdfast_library(api
  SOURCES classes.cc no_classes.cc random.cc
  PUBLIC holdfast_base)
