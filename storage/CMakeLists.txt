holdfast_library(storage
  SOURCES directory_lock.cc draft.cc file.cc local_store.cc secret_file.cc
  PUBLIC holdfast_base)
