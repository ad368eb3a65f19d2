find_package(fmt REQUIRED)
find_library(XXHASH xxhash REQUIRED)

holdfast_library(base
  SOURCES buffer.cc error.cc file_descriptor.cc hash.cc ids.cc pages.cc memory_file.cc module.cc
          shape.cc subprocess.cc text.cc thread.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE ${XXHASH})
