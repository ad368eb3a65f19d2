find_package(hwy REQUIRED)

holdfast_library(
  # Highway includes each of these again for every instruction set.
  ALONE bf16.cc update.cc vector.cc
  PRIVATE hwy::hwy)
