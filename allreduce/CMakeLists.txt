holdfast_library(allreduce
  SOURCES dense_copy.cc group_trainer.cc piecewise_exchange.cc reduction.cc relay.cc rounds.cc
          seat.cc
  PUBLIC holdfast_worker holdfast_ps holdfast_collectives)
