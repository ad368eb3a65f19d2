holdfast_library(api
  SOURCES classes.cc random.cc
  # A user's program takes the place of this whole object.
  ALONE no_classes.cc
  PUBLIC holdfast_base)
