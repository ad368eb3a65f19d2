find_package(fmt REQUIRED)
find_library(ISAL isal REQUIRED)
find_library(XXHASH xxhash REQUIRED)

holdfast_library(PUBLIC fmt::fmt Threads::Threads PRIVATE ${ISAL} ${XXHASH})
