find_package(fmt REQUIRED)
find_library(XXHASH xxhash REQUIRED)

holdfast_library(base
  SOURCES buffer.cc error.cc file_descriptor.cc hash.cc ids.cc shape.cc text.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE ${XXHASH})
