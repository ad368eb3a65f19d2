holdfast_library(storage
  SOURCES directory_lock.cc draft.cc file.cc files.cc local_files.cc local_store.cc secret_file.cc
  PUBLIC holdfast_base)
