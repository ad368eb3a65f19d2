holdfast_library(
  # A user's program takes the place of this whole object.
  ALONE no_classes.cc)
