holdfast_library(ps
  SOURCES feed.cc follower.cc primary.cc saver.cc server.cc shard_state.cc
  PUBLIC holdfast_fault)
