holdfast_library(allreduce
  SOURCES dense_copy.cc group_trainer.cc seat.cc
  PUBLIC holdfast_worker holdfast_ps holdfast_collectives)
